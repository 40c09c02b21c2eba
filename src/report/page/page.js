// Filters as you type, and keeps the page current. It changes only the nodes that differ, so focus,
// selection and scroll stay.
const form = document.querySelector("form");
const offline = document.getElementById("offline");
let latest = 0;

const isLike = (old, next) => old.nodeName === next.nodeName && old.id === next.id;

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) replaceText(old, next.data);
    return;
  }
  if (old.isEqualNode(next)) return;
  // Whether a list is open is the reader's choice.
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === next.getAttribute(name)) continue;
    if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else old.removeAttribute(name);
  }
  const unused = [...old.childNodes];
  const wanted = [...next.childNodes].map((child) => {
    const place = unused.findIndex((one) => isLike(one, child));
    if (place < 0) return child;
    const [kept] = unused.splice(place, 1);
    update(kept, child);
    return kept;
  });
  unused.forEach((one) => one.remove());
  wanted.forEach((child, place) => {
    if (old.childNodes[place] !== child) old.insertBefore(child, old.childNodes[place] ?? null);
  });
}

// Only the part between a common start and end, so a selection beside it stays.
function replaceText(node, text) {
  const most = Math.min(node.length, text.length);
  let [start, end] = [0, 0];
  while (start < most && node.data[start] === text[start]) start++;
  while (end < most - start && node.data.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, node.length - start - end, text.slice(start, text.length - end));
}

// A node that is moved, as when a set stalls and goes to the top, loses its focus and selection.
function keepingPlace(change) {
  const [focused, selection] = [document.activeElement, getSelection()];
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  change();
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  const isLost = selection.anchorNode !== anchorNode || selection.focusNode !== focusNode;
  if (!isCollapsed && isLost && anchorNode.isConnected && focusNode.isConnected) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    selection.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  }
}

async function refresh() {
  const request = ++latest;
  let page;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(4000) });
    if (answer.ok) page = new DOMParser().parseFromString(await answer.text(), "text/html");
  } catch {
    // `page` stays unset, and the banner says so.
  }
  if (request !== latest) return;
  offline.hidden = Boolean(page?.getElementById("sets"));
  if (!offline.hidden) return;
  keepingPlace(() => {
    for (const id of ["heard", "summary", "sets"]) update(document.getElementById(id), page.getElementById(id));
  });
}

form.addEventListener("input", () => {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  refresh();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  const command = target.previousElementSibling;
  getSelection().selectAllChildren(command);
  // Over plain HTTP from another host there is no clipboard, and the selection has to do.
  await navigator.clipboard?.writeText(command.textContent).catch(() => {});
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());

async function keepCurrent() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepCurrent, 2000);
  }
}
document.documentElement.classList.add("scripted");
setTimeout(keepCurrent, 2000);
