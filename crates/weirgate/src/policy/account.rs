//! Applications sign in `Ann@example.com ` as `ann@example.com`, so guesses at the two must be counted together.

use std::borrow::Cow;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// One text for all that differ only in letter case, surrounding space or Unicode form.
pub(super) fn fold(account: Cow<'_, str>) -> Cow<'_, str> {
    if account.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()) {
        return account;
    }
    // Unicode's compatibility caseless match. Databases that ignore case also take Turkish dotted and dotless i for i.
    let folded: String = account.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect();
    let is_space = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    folded.trim_matches(is_space).replace("i\u{307}", "i").replace('\u{131}', "i").into()
}
