//! Chooses among the overloads of a name, by the rules in the chapter "Type Conversion" of
//! PostgreSQL's manual.

use super::{Function, overloads};
use crate::types::{Category, Kind};

pub(crate) enum Resolution {
    Found(&'static Function),
    Ambiguous,
    /// There are overloads, but none takes these arguments.
    NoMatch,
    NoSuchName,
}

/// An argument with no type is a bare string, NULL or a parameter.
pub(crate) fn resolve(name: &str, arguments: &[Option<Kind>], is_operator: bool) -> Resolution {
    let known = || arguments.iter().flatten().copied();
    let accepts = |function: &Function, untyped: Option<Kind>| {
        let mut pairs = arguments.iter().zip(function.arguments);
        pairs.all(|(from, &to)| from.or(untyped).is_none_or(|from| from.converts_implicitly(to)))
    };
    let same_arity = || overloads(name).filter(|f| f.arguments.len() == arguments.len());

    // An operator's untyped operand is first taken to be like the other.
    let assumed = known().next().filter(|_| is_operator);
    let is_exact = |f: &&Function| {
        arguments.iter().zip(f.arguments).all(|(from, to)| from.or(assumed) == Some(*to))
    };
    if let Some(exact) = same_arity().find(is_exact) {
        return Resolution::Found(exact);
    }
    let mut left: Vec<_> = same_arity().filter(|function| accepts(function, None)).collect();
    if left.is_empty() {
        return overloads(name).next().map_or(Resolution::NoSuchName, |_| Resolution::NoMatch);
    }
    keep_best(&mut left, arguments, |from, to| from == to);
    keep_best(&mut left, arguments, |from, to| {
        from == to || (to.is_preferred() && from.category() == to.category())
    });
    keep_likely(&mut left, arguments);
    if let Some(first) = known().next().filter(|&first| known().all(|kind| kind == first))
        && left.len() > 1
    {
        left.retain(|function| accepts(function, Some(first)));
    }
    match left[..] {
        [only] => Resolution::Found(only),
        _ => Resolution::Ambiguous,
    }
}

/// Keeps the overloads that suit the most typed arguments.
fn keep_best(left: &mut Vec<&Function>, arguments: &[Option<Kind>], suits: fn(Kind, Kind) -> bool) {
    let score = |function: &&Function| {
        let pairs = arguments.iter().zip(function.arguments);
        pairs.filter(|&(from, &to)| from.is_some_and(|from| suits(from, to))).count()
    };
    let best = left.iter().map(score).max();
    left.retain(|function| Some(score(function)) == best);
}

/// Takes each untyped argument for a string if any overload allows that, or else for the category
/// that they all agree on, and for its preferred type if that is on offer.
fn keep_likely(left: &mut Vec<&Function>, arguments: &[Option<Kind>]) {
    let mut likely = left.clone();
    for index in (0..arguments.len()).filter(|&index| arguments[index].is_none()) {
        let offered = || left.iter().map(|function| function.arguments[index]);
        let category = match left[0].arguments[index].category() {
            _ if offered().any(|kind| kind.category() == Category::String) => Category::String,
            first if offered().all(|kind| kind.category() == first) => first,
            _ => return,
        };
        let preferred = offered().any(|kind| kind.category() == category && kind.is_preferred());
        likely.retain(|function| {
            let kind = function.arguments[index];
            kind.category() == category && (kind.is_preferred() || !preferred)
        });
    }
    if !likely.is_empty() {
        *left = likely;
    }
}
