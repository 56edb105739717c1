//! What a process takes from how it is run, such as where it keeps its counts when no store is named.

pub(crate) mod remote_url;

use std::{
    env, fs,
    path::{self, Component, Path, PathBuf},
    time::SystemTime,
};

/// Deploy tools put each release in a folder of its own under one of these.
const RELEASE_PARENTS: [&str; 4] = ["releases", "release", "revisions", "versions"];

/// The folder in which this user's programs keep what must survive a restart.
pub fn state_directory() -> Option<PathBuf> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    // systemd lists several directories if the unit names several.
    variable("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next()).or_else(|| {
        let own = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" }).map(PathBuf::from);
        Some(own.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("weirgate"))
    })
}

/// The default file store's folder. It is named after the policy's path or else the working folder.
pub fn default_folder(policy: Option<&Path>) -> std::io::Result<PathBuf> {
    let state =
        state_directory().ok_or_else(|| std::io::Error::other("this user has no home folder to keep counts in"))?;
    default_folder_in(&state, policy)
}

/// [`default_folder`] under another state directory.
pub fn default_folder_in(state: &Path, policy: Option<&Path>) -> std::io::Result<PathBuf> {
    let origin = path::absolute(policy.unwrap_or(Path::new("."))).map_err(|error| {
        std::io::Error::other(format!("cannot name the file store after the working folder: {error}"))
    })?;
    let origin = without_dots(&origin);
    let folder = state.join(name_after(&without_release(&origin)));
    if folder.exists() {
        return Ok(folder);
    }
    // Version 0.1.0 gave each release a folder. A link keeps the last one in use when that release has been deleted.
    let former = releases(&origin).into_iter().map(|release| state.join(name_after(&release)));
    let Some((_, former)) = former.filter_map(|former| Some((last_written(&former)?, former))).max() else {
        return Ok(folder);
    };
    #[cfg(unix)]
    let _ = std::os::unix::fs::symlink(former.file_name().unwrap_or_default(), &folder);
    Ok(if folder.exists() { folder } else { former })
}

/// A path that is the same for every release of one deployment: `/srv/shop/releases/7/app` is `/srv/shop/releases/app`.
pub fn without_release(path: &Path) -> PathBuf {
    let mut stable = PathBuf::new();
    let mut holds_releases = false;
    for component in path.components() {
        let name = component.as_os_str().to_string_lossy();
        let words = || name.split(['-', '_', '.']);
        let is_release = |word: &&str| if holds_releases { is_version(word) } else { is_timestamp_or_commit(word) };
        if words().any(|word| is_release(&word)) {
            stable.push(words().filter(|word| !is_release(word)).collect::<Vec<_>>().join("-"));
        } else {
            stable.push(component);
        }
        holds_releases = RELEASE_PARENTS.contains(&&*name.to_ascii_lowercase());
    }
    stable.components().collect()
}

/// A number, a part of `v1.2.3-rc1` or `2026-01-02T10:00Z`, or a short commit hash.
fn is_version(word: &str) -> bool {
    let number = ["v", "rc", "r"].iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word);
    let is_number = number.starts_with(|c: char| c.is_ascii_digit())
        && number.chars().all(|c| c.is_ascii_digit() || "TZ:".contains(c));
    is_number || (word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit()))
}

/// Outside a folder of releases, a short number may well be a tenant's or an instance's.
fn is_timestamp_or_commit(word: &str) -> bool {
    match word.len() {
        12 | 14 => word.starts_with("20") && word.chars().all(|c| c.is_ascii_digit()),
        40 => word.chars().all(|c| c.is_ascii_hexdigit()),
        _ => false,
    }
}

/// `origin` as it is in each release that is still on disk.
fn releases(origin: &Path) -> Vec<PathBuf> {
    let Some(release) = origin.ancestors().filter(|path| without_release(path) != *path).last() else {
        return Vec::new();
    };
    let inside = origin.strip_prefix(release).expect("it is an ancestor");
    let siblings = release.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
    let siblings = siblings.map(|entry| entry.path()).filter(|path| without_release(path) == without_release(release));
    siblings.map(|sibling| without_dots(&sibling.join(inside))).chain([origin.to_owned()]).collect()
}

fn last_written(folder: &Path) -> Option<SystemTime> {
    fs::read_dir(folder).ok()?.filter_map(|file| file.ok()?.metadata().ok()?.modified().ok()).max()
}

/// Links are not followed: deploy scripts and Kubernetes point them elsewhere with each release.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}

fn name_after(origin: &Path) -> String {
    // Windows reports the working folder in whatever case it was typed in.
    #[cfg(windows)]
    let origin = &PathBuf::from(origin.to_string_lossy().to_lowercase());
    let stem = origin.file_stem().unwrap_or("root".as_ref()).to_string_lossy();
    let stem: String = stem.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{stem}-{}", &blake3::hash(origin.as_os_str().as_encoded_bytes()).to_hex()[..16])
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn releases_of_one_deployment_share_a_folder_and_other_paths_do_not() {
        let folder = |path: &str| default_folder_in(Path::new("/nowhere"), Some(Path::new(path))).unwrap();
        let commits = ["0123456789", "abcdefabcd"].map(|digits| format!("/srv/{}/a.yaml", digits.repeat(4)));
        for (one, other, same) in [
            ("/srv/api.yaml", "/srv/./app/../api.yaml", true),
            ("/srv/releases/1", "/srv/releases/2", true),
            ("/srv/releases/v1.2.9/a.yaml", "/srv/releases/v1.3.0-rc1/a.yaml", true),
            ("/srv/releases/2026-01-02T10:00Z-3fa9c1d", "/srv/releases/2026-01-03T09:30Z-abcdefa", true),
            ("/srv/shop-20260102100000", "/srv/shop-20260103093000", true),
            (&commits[0], &commits[1], true),
            ("/srv/api.yaml", "/opt/api.yaml", false),
            ("/srv/staging/releases/1", "/srv/production/releases/1", false),
            ("/srv/releases/staging-1", "/srv/releases/production-1", false),
            ("/srv/releases/1/shop", "/srv/releases/1/admin", false),
            ("/srv/tenant-1", "/srv/tenant-2", false),
        ] {
            assert_eq!(folder(one) == folder(other), same, "{one} and {other}");
        }
    }

    #[test]
    fn the_folder_that_version_0_1_0_gave_the_last_release_is_kept() {
        let root = tempfile::tempdir().unwrap();
        let (state, release) = (root.path().join("state"), |number| root.path().join(format!("releases/{number}")));
        for number in [1, 2] {
            let folder = state.join(name_after(&release(number).join("a.yaml")));
            fs::create_dir_all(&folder).unwrap();
            fs::create_dir_all(release(number)).unwrap();
            fs::write(folder.join("counts"), number.to_string()).unwrap();
            let written = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(number);
            fs::File::open(folder.join("counts")).unwrap().set_modified(written).unwrap();
        }
        let counts = |number| {
            let folder = default_folder_in(&state, Some(&release(number).join("a.yaml"))).unwrap();
            fs::read_to_string(folder.join("counts")).unwrap()
        };
        assert_eq!(counts(3), "2");
        fs::remove_dir_all(root.path().join("releases")).unwrap();
        assert_eq!(counts(4), "2");
    }
}
