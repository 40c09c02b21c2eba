//! Which of a route's rules `previewHeader` reaches, and for how many versions there is room.

use super::{Desired, Router};
use crate::manifest::stackset::{HttpRoute, HttpRule};
use crate::model::fault::Fault;
use crate::model::json::{items, text};

/// Gateway API's limits.
const MOST_RULES: usize = 16;
const MOST_MATCHES_IN_A_RULE: usize = 64;
const MOST_MATCHES: usize = 128;
const MOST_HEADERS_IN_A_MATCH: usize = 16;

/// Whether the rule gets a copy for each version. A copy could not have the rule's name, so it
/// would escape a policy that targets the rule by `sectionName`.
pub fn is_copied(rule: &HttpRule) -> bool {
    rule.name.is_none() && !rule.redirects()
}

/// For how many versions the route can have header rules, or why for none.
pub fn room(router: &Router, header: &str) -> Result<usize, &'static str> {
    const TAKEN: &str = "one of its rules matches on that header itself";
    match router {
        Router::HttpRoute(route) => {
            let matches = route
                .rules
                .iter()
                .flat_map(|rule| rule.matches.iter().flatten());
            for headers in matches.map(|found| items(&found["headers"])) {
                if headers
                    .iter()
                    .any(|other| text(&other["name"]).eq_ignore_ascii_case(header))
                {
                    return Err(TAKEN);
                }
                if headers.len() >= MOST_HEADERS_IN_A_MATCH {
                    return Err("one of its matches has no room for another header");
                }
            }
            room_in(route)
        }
        Router::RouteGroup(group) => {
            let quoted =
                ['"', '`'].map(|quote| format!("({quote}{}{quote},", header.to_lowercase()));
            let mut predicates = group
                .routes
                .iter()
                .flat_map(|route| route.predicates.iter().flatten());
            let is_taken = predicates.any(|predicate| {
                let predicate = predicate.to_lowercase().replace(char::is_whitespace, "");
                quoted.iter().any(|name| predicate.contains(name))
            });
            if is_taken { Err(TAKEN) } else { Ok(usize::MAX) }
        }
        Router::SkipperIngress(_) | Router::PlainIngress(_) => Ok(0),
    }
}

/// A warning for each route and rule in which the set's header changes nothing.
pub fn warnings(desired: &Desired) -> Vec<Fault> {
    let Some(header) = &desired.spec.preview_header else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for router in &desired.routing.routers {
        if let Err(why) = room(router, header) {
            warnings.push(desired.document.fault(
                "/spec/previewHeader",
                format!(
                    "the header reaches no version through the {}: {why}",
                    router.kind()
                ),
                "change its rules or the header, or use preview hosts",
            ));
        } else if let Router::HttpRoute(route) = router {
            let rules = route.rules.iter().enumerate();
            let named = rules.filter(|(_, rule)| rule.name.is_some() && !rule.redirects());
            warnings.extend(named.map(|(index, _)| {
                desired.document.fault(
                    &format!("/spec/httpRoute/rules/{index}/name"),
                    "in a rule with a name, requests with the preview header follow the split",
                    "remove the name, unless a policy targets it by `sectionName`",
                )
            }));
        }
    }
    warnings
}

/// Each version repeats every match: in a copy of its rule, or else in the rule itself.
fn room_in(route: &HttpRoute) -> Result<usize, &'static str> {
    let rules = route.rules_or_default();
    let matches = |rule: &HttpRule| rule.matches.as_ref().map_or(0, Vec::len).max(1);
    let copied = rules.iter().filter(|rule| is_copied(rule)).count();
    let by_rules = (MOST_RULES.saturating_sub(rules.len()).checked_div(copied))
        .ok_or("each of its rules has a name or redirects")?;
    let in_all = MOST_MATCHES / rules.iter().map(matches).sum::<usize>();
    let in_a_rule = (rules.iter().filter(|rule| !is_copied(rule)))
        .map(|rule| MOST_MATCHES_IN_A_RULE / matches(rule));
    match by_rules.min(in_a_rule.fold(in_all, usize::min).saturating_sub(1)) {
        0 => Err("its rules cannot be repeated within Gateway API's 16 rules and 128 matches"),
        versions => Ok(versions),
    }
}
