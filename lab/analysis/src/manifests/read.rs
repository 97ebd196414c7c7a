//! From files, folders and standard input to objects.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{
    ManifestError,
    object::{Object, slot},
    render::Source,
};
use crate::yaml::Limits;

/// For all files together.
const LIMITS: Limits = Limits { bytes: 16 << 20, values: 250_000 };
const MAX_PATHS: usize = 10_000;
const MAX_OBJECTS: usize = 2000;

pub(super) fn objects(paths: &[PathBuf]) -> Result<Vec<Object>, ManifestError> {
    let mut found = Found::default();
    paths.iter().try_for_each(|path| found.add_path(path))?;
    let mut objects = found.objects;
    let namespace = infer_namespace(&objects).to_owned();
    for object in objects.iter_mut().filter(|object| object.namespace().is_empty()) {
        *slot(&mut object.value, &["metadata", "namespace"]) = namespace.clone().into();
        object.is_namespace_inferred = true;
    }
    Ok(objects)
}

/// The only namespace that objects name, or else the only Namespace object, or else `default`.
fn infer_namespace(objects: &[Object]) -> &str {
    let mut names: BTreeSet<_> = objects.iter().map(Object::namespace).collect();
    names.remove("");
    if names.is_empty() {
        names
            .extend(objects.iter().filter(|object| object.kind() == "Namespace").map(Object::name));
    }
    names.first().filter(|_| names.len() == 1).unwrap_or(&"default")
}

/// The objects so far, and how much of the limits they have taken.
#[derive(Default)]
struct Found {
    objects: Vec<Object>,
    paths: usize,
    bytes: usize,
    values: usize,
    /// The bytes of keys and strings, which aliases can make more than those of the files.
    expanded: usize,
    /// The chart or kustomization that rendered each workload, by namespace, kind and name.
    rendered_by: HashMap<String, String>,
}

impl Found {
    fn add_path(&mut self, path: &Path) -> Result<(), ManifestError> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let unreadable = |source| ManifestError::Read { path: name.clone(), source };
        self.paths += 1;
        if self.paths > MAX_PATHS {
            let problem = format!("past the limit of {MAX_PATHS} files and folders");
            return Err(ManifestError::At { place: name, problem });
        }
        if path == "-" {
            return self.add_text(&LIMITS.text(io::stdin()).map_err(unreadable)?, &name);
        }
        if let Some(source) = Source::detect(path) {
            let text = LIMITS.text(&source.render()?[..]).map_err(unreadable)?;
            return self.add_rendered(&text, &name);
        }
        if !path.is_dir() {
            let text = File::open(path).and_then(|file| LIMITS.text(file));
            return self.add_text(&text.map_err(unreadable)?, &name);
        }
        entries(path).map_err(unreadable)?.iter().try_for_each(|it| self.add_path(it))
    }

    /// A base and its overlays are alternatives, so none may silently replace another.
    fn add_rendered(&mut self, text: &str, source: &str) -> Result<(), ManifestError> {
        let first_index = self.objects.len();
        self.add_text(text, &format!("{source} (rendered)"))?;
        for workload in self.objects[first_index..].iter().filter(|object| object.is_replicated()) {
            let key = format!("{}/{workload}", workload.namespace());
            let earlier = self.rendered_by.insert(key, source.into());
            if let Some(earlier) = earlier.filter(|earlier| earlier != source) {
                let problem = format!("several charts or kustomizations define {workload}");
                return Err(ManifestError::choice(
                    problem,
                    "--manifests",
                    [earlier, source.into()],
                ));
            }
        }
        Ok(())
    }

    fn add_text(&mut self, text: &str, file: &str) -> Result<(), ManifestError> {
        self.bytes += text.len();
        self.check(file)?;
        // As kubectl reads them: a file's mode is octal, and charts repeat labels.
        let mut options = LIMITS.options();
        options.legacy_octal_numbers = true;
        options.duplicate_keys = DuplicateKeyPolicy::LastWins;
        let documents: Vec<Spanned<Value>> =
            serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
                let problem = LIMITS.mistake(&error, text).to_string();
                ManifestError::At { place: file.into(), problem }
            })?;
        for document in documents {
            self.weigh(&document.value);
            self.add_value(document.value, &format!("{file}:{}", document.referenced.line()));
        }
        self.check(file)
    }

    fn add_value(&mut self, mut value: Value, place: &str) {
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if let Some(items) =
            value.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list)
        {
            return items.drain(..).for_each(|item| self.add_value(item, place));
        }
        self.objects.extend((!value.is_null()).then(|| Object {
            value,
            place: place.into(),
            is_namespace_inferred: false,
        }));
    }

    fn weigh(&mut self, value: &Value) {
        self.values += 1;
        match value {
            Value::String(text) => self.expanded += text.len(),
            Value::Array(items) => items.iter().for_each(|item| self.weigh(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                self.values += 1;
                self.expanded += key.len();
                self.weigh(value);
            }),
            _ => {}
        }
    }

    /// The parser bounds each file alone.
    fn check(&self, file: &str) -> Result<(), ManifestError> {
        let problem = if self.bytes.max(self.expanded) > LIMITS.bytes || self.values > LIMITS.values
        {
            format!("with the files before it, it is {}", LIMITS.too_large())
        } else if self.objects.len() > MAX_OBJECTS {
            format!("past the limit of {MAX_OBJECTS} objects")
        } else {
            return Ok(());
        };
        Err(ManifestError::At { place: file.into(), problem })
    }
}

/// In the order of their names. Links to folders are left alone, since they may form a loop.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_manifest = ["yaml", "yml", "json"].iter().any(|it| extension == *it);
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && (entry.file_type()?.is_dir() || (is_manifest && !path.is_dir())) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
