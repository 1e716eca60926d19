//! The loops of the control flow that ran.
//!
//! An edge that a depth-first search finds to lead back to an ancestor closes a loop, of which that
//! ancestor is the *header*. The loop is all that reaches the edge among the header's descendants, so
//! one with several entries is found too.

use super::follow::Site;
use std::collections::BTreeMap;

/// The header of each loop, and its sites with the header among them.
pub fn find(sites: &[Site]) -> Vec<(usize, Vec<usize>)> {
    let mut predecessors = vec![Vec::new(); sites.len()];
    for (from, site) in sites.iter().enumerate() {
        site.successors.iter().for_each(|&to| predecessors[to].push(from));
    }
    // A site's descendants are those whose numbers lie in its span.
    let (mut spans, mut count) = (vec![None::<(usize, usize)>; sites.len()], 0);
    let mut latches = BTreeMap::<usize, Vec<usize>>::new();
    for root in 0..sites.len() {
        let mut path = Vec::from_iter(spans[root].is_none().then_some((root, 0)));
        while let Some((at, edge)) = path.pop() {
            if edge == 0 {
                (spans[at], count) = (Some((count, usize::MAX)), count + 1);
            }
            let Some(&next) = sites[at].successors.get(edge) else {
                spans[at] = spans[at].map(|span| (span.0, count));
                continue;
            };
            path.push((at, edge + 1));
            match spans[next] {
                None => path.push((next, 0)),
                Some((_, usize::MAX)) => latches.entry(next).or_default().push(at),
                Some(_) => {}
            }
        }
    }
    let mut taken_by = vec![usize::MAX; sites.len()];
    let body = |(header, mut pending): (usize, Vec<usize>)| {
        let ((first, end), mut body) = (spans[header].unwrap_or_default(), vec![header]);
        taken_by[header] = header;
        while let Some(at) = pending.pop() {
            let is_inside = spans[at].is_some_and(|span| (first..end).contains(&span.0));
            if is_inside && std::mem::replace(&mut taken_by[at], header) != header {
                body.push(at);
                pending.extend(&predecessors[at]);
            }
        }
        body.sort_unstable_by_key(|&at| sites[at].pc);
        (header, body)
    };
    latches.into_iter().map(body).collect()
}
