//! Reads the files of a model, which may come from a stranger.

use std::path::{Component, Path, PathBuf};

use tfmill_tensor::{Bytes, map_file};

use crate::{Error, Result};

fn require_regular(path: &Path) -> Result<()> {
    // Opening a pipe would wait for ever.
    match path.metadata().map_err(|cause| Error::io("read", path, cause))?.is_file() {
        true => Ok(()),
        false => Err(Error::io("read", path, "it is not a regular file")),
    }
}

/// Maps a file, unless it is one that is often mistaken for a model's.
pub fn open(path: &Path) -> Result<Bytes> {
    require_regular(path)?;
    let bytes = map_file(path).map_err(|cause| Error::io("read", path, cause))?;
    refuse_pointer(&bytes, path).map(|()| bytes)
}

/// Refuses what Git LFS leaves in the place of a file.
pub fn refuse_pointer(bytes: &[u8], path: &Path) -> Result<()> {
    if bytes.starts_with(b"version https://git-lfs.") {
        let error = Error::invalid(format!("{} is a Git LFS pointer, and not the file itself", path.display()));
        return Err(error.with_help("run `git lfs pull` in its repository"));
    }
    Ok(())
}

/// [`open`] for a file that a model names.
pub fn open_within(folder: &Path, name: impl AsRef<Path>) -> Result<Bytes> {
    open(&within(folder, name)?)
}

/// The path of a model's file, which no `..`, absolute path or link may lead out of the model's folder.
pub fn within(folder: &Path, name: impl AsRef<Path>) -> Result<PathBuf> {
    let (name, path) = (name.as_ref(), folder.join(&name));
    let outside = || {
        Error::invalid(format!("{} leads out of the model's folder", path.display()))
            .with_help("a model may read only its own files: copy the file into the folder")
    };
    if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let resolve = |path: &Path| path.canonicalize().map_err(|cause| Error::io("read", path, cause));
    let (home, target) = (resolve(folder)?, resolve(&path)?);
    // In Hugging Face's cache, the files under REPOSITORY/snapshots are links into REPOSITORY/blobs.
    let is_blob =
        |snapshots: &Path| snapshots.ends_with("snapshots") && target.starts_with(snapshots.with_file_name("blobs"));
    if !target.starts_with(&home) && !home.ancestors().skip(1).any(is_blob) {
        return Err(outside());
    }
    require_regular(&path).map(|()| path)
}

/// UTF-8, or UTF-16 with a byte order mark.
pub fn text<'a>(bytes: &'a [u8], path: &Path) -> Result<std::borrow::Cow<'a, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        _ => Err(Error::argument(format!("{} is not UTF-8 text", path.display())).with_help("save it as UTF-8")),
    }
}

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The folder that a file is in, which is `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
