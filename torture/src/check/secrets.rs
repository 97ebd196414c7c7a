//! Kubeconfigs and sockets are private to the user, and no credential is in what the lab writes.

use std::{
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::process::entries;

/// How the credentials of a kind cluster begin.
const CREDENTIALS: [(&str, &str); 4] = [
    ("-----BEGIN", "a key or certificate"),
    ("LS0tLS1CRUdJT", "a key or certificate in base64"),
    ("eyJhbGci", "a service account's token"),
    ("abcdef.0123456789abcdef", "the bootstrap token"),
];

pub(crate) fn require_no_credential(name: &Path, text: &str) -> Result<()> {
    match CREDENTIALS.iter().find(|(start, _)| text.contains(start)) {
        Some((_, what)) => bail!("{} holds {what}", name.display()),
        None => Ok(()),
    }
}

/// The kubeconfigs and sockets at or below `path` that another user could open.
pub(crate) fn exposed(path: &Path) -> Vec<PathBuf> {
    let Ok(metadata) = path.symlink_metadata() else { return Vec::new() };
    let is_sensitive = metadata.file_type().is_socket() || path.ends_with("kubeconfig");
    match metadata.permissions().mode() & 0o077 {
        0 => Vec::new(),
        _ if metadata.is_dir() => entries(path).flat_map(|it| exposed(&it)).collect(),
        _ => Vec::from_iter(is_sensitive.then(|| path.into())),
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::net::UnixListener};

    use super::*;

    #[test]
    fn a_socket_and_a_kubeconfig_are_exposed_unless_their_folder_is_closed() {
        let folder = tempfile::tempdir().unwrap();
        let (socket, kubeconfig) = (folder.path().join("s"), folder.path().join("kubeconfig"));
        let _listener = UnixListener::bind(&socket).unwrap();
        fs::write(&kubeconfig, "").unwrap();
        let set = |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
        [folder.path(), &socket, &kubeconfig].iter().for_each(|it| set(it, 0o755).unwrap());
        assert_eq!(exposed(folder.path()).len(), 2);
        set(folder.path(), 0o700).unwrap();
        assert!(exposed(folder.path()).is_empty());
    }
}
