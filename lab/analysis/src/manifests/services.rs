//! One cell for each Service of the manifests, from a command's flags.

use std::sync::Arc;

use serde_json::Value;

use super::{App, ManifestError, Object, set::ManifestSet};
use crate::{Cell, CellError, cell::file_name};

/// The keys that describe one Service or its container, each with its flag.
const SERVICE_SPECIFIC_KEYS: [(&str, &str, &str); 10] = [
    ("/server", "port", "--port"),
    ("/server", "env", "--env"),
    ("/server/images", "", "--image"),
    ("/clients", "protocol", "--protocol"),
    ("/clients", "method", "--method"),
    ("/clients", "path", "--path"),
    ("/clients", "headers", "--header"),
    ("/clients", "body", "--body"),
    ("/clients", "accept", "--accept"),
    ("/clients", "workload", "--client"),
];

/// A Service of the manifests, and what lint and a run can do with it.
#[derive(Debug)]
pub struct ServiceCells {
    /// `NAME`, or `NAMESPACE/NAME` if several namespaces have a Service of that name.
    pub name: String,
    /// One cell for each workload that can be linted. A Service that can be tested has exactly one.
    pub cells: Vec<Cell>,
    /// Why a run cannot test it.
    pub untestable: Option<String>,
    /// Whether it is headless, and its pods are tested through another Service.
    pub is_redundant: bool,
}

impl ServiceCells {
    /// Reads the manifests of the cell `given` once, and returns each Service that `server.service`
    /// does not exclude. Service-specific keys apply to the only Service, or the only testable one.
    pub fn from_flags(given: &Value) -> Result<Vec<Self>, CellError> {
        let specific = parse_flags(given.clone())?;
        let set = Arc::new(ManifestSet::read(&specific.server.manifests)?);
        let services = set.list_services(specific.server.service.as_deref())?;
        if let [only] = services[..] {
            return Ok(vec![Self::new(&specific, &set, only)?]);
        }
        let mut shared = given.clone();
        let specific_flag = remove_specific_keys(&mut shared);
        let shared = parse_flags(shared)?;
        let all = services.iter().map(|service| {
            let is_redundant = set.is_redundant(service, &services);
            Self::new(&shared, &set, service).map(|cells| Self { is_redundant, ..cells })
        });
        let mut all = all.collect::<Result<Vec<_>, _>>()?;
        let Some(flag) = specific_flag else { return Ok(all) };
        let testable = (0..all.len()).filter(|&index| all[index].untestable.is_none());
        let [index] = Vec::from_iter(testable)[..] else {
            let problem =
                format!("`{flag}` applies to one Service, and the manifests have several");
            let names = all.into_iter().map(|service| service.name);
            return Err(ManifestError::choice(problem, "--service", names).into());
        };
        all[index] = Self::new(&specific, &set, services[index])?;
        Ok(all)
    }

    fn new(base: &Cell, set: &Arc<ManifestSet>, service: &Object) -> Result<Self, CellError> {
        let name = set.qualify_name(service);
        let (mut cells, mut untestable) = (Vec::new(), set.find_testable_backend(service).err());
        for workload in set.list_backends(service) {
            match App::new(base, set, service, workload) {
                Ok(app) => {
                    let name = build_cell_name(&name);
                    cells.push(Cell { name, ..base.clone().with_app(app)? });
                }
                Err(error @ ManifestError::At { .. }) => _ = untestable.get_or_insert(error),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self {
            name,
            cells,
            untestable: untestable.map(|error| error.to_string()),
            is_redundant: false,
        })
    }

    /// The name of its cells, without a trigger's suffix.
    pub fn format_cell_name(&self) -> String {
        build_cell_name(&self.name)
    }
}

/// No Service or namespace has a dot in its name, so the result is unique.
fn build_cell_name(qualified_name: &str) -> String {
    file_name(&qualified_name.replace('/', "."))
}

pub(super) fn parse_flags(given: Value) -> Result<Cell, CellError> {
    let cell = Cell::parse_unplaced(&given.to_string(), "own")?;
    Ok(Cell { given, ..cell })
}

/// Returns the flag of the first key that had a value.
fn remove_specific_keys(given: &mut Value) -> Option<&'static str> {
    let removed = SERVICE_SPECIFIC_KEYS.map(|(section, key, flag)| {
        let is_given = match given.pointer_mut(section)?.as_object_mut()?.remove(key)? {
            Value::Array(values) => !values.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            value => !value.is_null(),
        };
        is_given.then_some(flag)
    });
    removed.into_iter().flatten().next()
}
