//! A policy file as plain data, for making other policies that share its settings.

use std::path::Path;

use serde_json::Value as Json;

use super::{compiled::Policy, error::PolicyError, reader::MAX_POLICY_MIB, yaml};
use crate::{store::rebase_url, text_file::read_text};

/// The settings that name files, which are found from the policy's folder.
const FILES: [&str; 6] = [
    "/identity/api_keys",
    "/identity/api_keys/file",
    "/identity/geo",
    "/identity/jwt/jwks",
    "/identity/jwt/public_key",
    "/llm/prices",
];

#[doc(hidden)]
impl Policy {
    /// Reads a policy file as JSON, without checking its keys. Variables are filled in, so it may hold secrets. The
    /// paths of its store, `identity:` and `trusted_proxies:` are made absolute.
    pub fn document(path: impl AsRef<Path>) -> Result<Json, PolicyError> {
        let path = path.as_ref();
        let text = read_text(path, MAX_POLICY_MIB).map_err(PolicyError::unplaced)?;
        let mut document: Json =
            yaml::read(&text, &yaml::process_variable).map_err(|mistake| PolicyError::new(Some(path), mistake))?;

        let file = std::path::absolute(path).map_err(PolicyError::unplaced)?;
        let folder = file.parent().unwrap_or(&file);
        if let Some(Json::String(url)) = document.get_mut("store") {
            *url = rebase_url(url, folder);
        }
        for setting in FILES {
            document.pointer_mut(setting).into_iter().for_each(|paths| rebase(paths, folder));
        }
        document.get_mut("trusted_proxies").into_iter().for_each(|proxies| rebase_lists(proxies, folder));
        Ok(document)
    }

    /// [`document`](Self::document) for a policy's text, whose paths stay as they are.
    pub fn parse_document(text: &str) -> Result<Json, PolicyError> {
        yaml::read(text, &yaml::process_variable).map_err(|mistake| PolicyError::new(None, mistake))
    }
}

fn rebase(paths: &mut Json, folder: &Path) {
    match paths {
        Json::Array(paths) => paths.iter_mut().for_each(|path| rebase(path, folder)),
        Json::String(path) if !is_url_or_key(path) => *path = folder.join(&*path).display().to_string(),
        _ => {}
    }
}

/// Rebases each `file:PATH`, however deep.
fn rebase_lists(setting: &mut Json, folder: &Path) {
    match setting {
        Json::Array(items) => items.iter_mut().for_each(|item| rebase_lists(item, folder)),
        Json::Object(pairs) => pairs.values_mut().for_each(|item| rebase_lists(item, folder)),
        Json::String(text) => {
            let rebased = |word: &str| match word.trim().strip_prefix("file:") {
                Some(path) => format!("file:{}", folder.join(path.trim()).display()),
                None => word.to_owned(),
            };
            *text = text.split(',').map(rebased).collect::<Vec<_>>().join(",");
        }
        _ => {}
    }
}

fn is_url_or_key(text: &str) -> bool {
    text.contains("://") || text.contains("-----BEGIN")
}
