//! Patterns in which `*` stands for any text, matched against text that may be only partly known.

/// Stands in a command for text that is known only once the shell runs it, such as a variable's value.
pub const UNKNOWN: char = '\0';

/// True if `text` matches whatever its unknown parts turn out to be.
pub fn must_match(pattern: &str, text: &str) -> bool {
    let Some((prefix, after_prefix)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
    let between = text.strip_prefix(prefix);
    let Some(mut rest) = between.and_then(|rest| rest.strip_suffix(suffix)) else {
        return false;
    };
    for part in middle.split('*') {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

/// True if `text` matches for some value of its unknown parts.
pub fn may_match(pattern: &str, text: &str) -> bool {
    if !text.contains(UNKNOWN) {
        return must_match(pattern, text);
    }
    if !pattern.contains('*') {
        // With their roles swapped, the text's unknown parts are the wildcards.
        return must_match(&text.replace(UNKNOWN, "*"), pattern);
    }
    // Each side has a gap that can take up the other's middle, so only their ends can disagree.
    let (pattern_start, pattern_end) = fixed_ends(pattern, '*');
    let (text_start, text_end) = fixed_ends(text, UNKNOWN);
    let starts_agree =
        pattern_start.starts_with(text_start) || text_start.starts_with(pattern_start);
    let ends_agree = pattern_end.ends_with(text_end) || text_end.ends_with(pattern_end);
    starts_agree && ends_agree
}

/// True if `wide` matches all that `narrow` does, and more.
pub fn is_narrower(narrow: &str, wide: &str) -> bool {
    let covers = |outer, inner: &str| must_match(outer, &inner.replace('*', "\0"));
    covers(wide, narrow) && !covers(narrow, wide)
}

/// What comes before the first `gap`, and after the last.
fn fixed_ends(text: &str, gap: char) -> (&str, &str) {
    let start = text.split(gap).next().unwrap_or_default();
    let end = text.rsplit(gap).next().unwrap_or_default();
    (start, end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_the_rest_for_itself() {
        assert!(must_match("git push*", "git push"));
        assert!(must_match("git * --force*", "git push origin --force -q"));
        assert!(!must_match("git push", "git push origin"));
        assert!(!must_match("a*a", "a"));
        assert!(!must_match("ls ?", "ls x"));
    }

    #[test]
    fn unknown_text_may_be_anything_and_is_sure_to_match_only_a_star() {
        assert!(may_match("git push*", "git \0") && !must_match("git push*", "git \0"));
        assert!(may_match("git push", "\0 push"));
        assert!(must_match("git log*", "git log \0"));
        assert!(!may_match("git push*", "git log \0"));
        assert!(!may_match("*.key", "cat \0.txt"));
    }

    #[test]
    fn patterns_that_only_overlap_are_not_narrower() {
        assert!(is_narrower("git status*", "git *"));
        assert!(!is_narrower("git *", "git status*"));
        assert!(!is_narrower("git *", "git *"));
        assert!(!is_narrower("git push origin*", "*--force*"));
    }
}
