//! Paths from the repository's root, which is the empty one.

/// `path` as seen from `folder`. None if it leaves the repository, or enters Git's own files.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut steps = Vec::new();
    for step in folder.split('/').chain(path.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()?),
            _ if step.eq_ignore_ascii_case(".git") || step.contains(char::is_control) => {
                return None;
            }
            _ => steps.push(step),
        }
    }
    Some(steps.join("/"))
}

pub fn within(folder: &str, name: &str) -> String {
    format!("{folder}/{name}").trim_start_matches('/').into()
}

/// The folder and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn holds(folder: &str, path: &str) -> bool {
    folder.is_empty() || format!("{path}/").starts_with(&format!("{folder}/"))
}

/// The way from the folder `from` to `to`.
pub fn relative(from: &str, to: &str) -> String {
    let [from, to] = [from, to].map(|it| Vec::from_iter(it.split_terminator('/')));
    let common = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let up = std::iter::repeat_n("..", from.len() - common);
    let way = Vec::from_iter(up.chain(to[common..].iter().copied())).join("/");
    super::or(&way, ".").into()
}
