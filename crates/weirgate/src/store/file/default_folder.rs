//! Where the file store goes when no store is named.

use std::{
    env,
    path::{self, Component, Path, PathBuf},
};

use crate::store::StoreError;

/// A folder under the state directory, named after the policy's path or else the working folder.
pub(in crate::store) fn default_folder(policy: Option<&Path>) -> Result<PathBuf, StoreError> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    // systemd lists several directories if the unit names several.
    let state = variable("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next()).or_else(|| {
        let own = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" }).map(PathBuf::from);
        Some(own.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("weirgate"))
    });
    let state = state.ok_or_else(|| StoreError("this user has no home folder to keep counters in".into()))?;
    let origin = path::absolute(policy.unwrap_or(Path::new(".")))
        .map_err(|error| StoreError(format!("cannot name the file store after the working folder: {error}")))?;
    Ok(state.join(name_after(&origin)))
}

/// Links are not followed: deploy scripts and Kubernetes point them elsewhere with each release.
fn name_after(origin: &Path) -> String {
    let mut plain = PathBuf::new();
    for component in origin.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    let stem = plain.file_stem().unwrap_or("root".as_ref()).to_string_lossy();
    let stem: String = stem.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{stem}-{}", &blake3::hash(plain.as_os_str().as_encoded_bytes()).to_hex()[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path_share_a_folder_and_other_paths_do_not() {
        let name = |path: &str| name_after(Path::new(path));
        assert!(name("/srv/my api.yaml").starts_with("my-api-"));
        assert_eq!(name("/srv/api.yaml"), name("/srv/./app/../api.yaml"));
        assert_ne!(name("/srv/api.yaml"), name("/opt/api.yaml"));
    }
}
