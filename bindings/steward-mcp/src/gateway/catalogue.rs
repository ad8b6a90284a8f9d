//! Which name reaches which server's tool, and what the client is told of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use steward_core::policy::Params;
use steward_core::{Failure, Gate, Request};
use steward_tools::Tools;

use crate::McpResource;

/// The mappings decide the names, so that a server cannot take another's or a verb's.
pub(super) struct Catalogue {
    servers: Vec<McpResource>,
    /// By the name that the client calls: a server's place, and its own name for the tool.
    routes: BTreeMap<String, (usize, String)>,
}

impl Catalogue {
    pub(super) fn new(verbs: &Tools, servers: Vec<McpResource>) -> Self {
        let mut uses = HashMap::<&str, usize>::new();
        let all = servers.iter().flat_map(|server| server.mapped().names());
        all.chain(verbs.iter().map(|it| it.name()))
            .for_each(|it| *uses.entry(it).or_default() += 1);
        let mut routes = BTreeMap::new();
        for (place, server) in servers.iter().enumerate() {
            for tool in server.mapped().names() {
                let mut name = tool.to_owned();
                let mut shared = uses[tool] > 1;
                while shared {
                    // Model providers take few characters in a tool's name.
                    let id =
                        server.id().as_str().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                    name = format!("{id}_{name}");
                    shared = uses.contains_key(&*name) || routes.contains_key(&name);
                }
                routes.insert(name, (place, tool.to_owned()));
            }
        }
        Self { servers, routes }
    }

    /// The request for a call, and whether it only reads. A name that nothing has goes to the first
    /// server, whose mapping then has the gate deny it, on record.
    pub(super) fn request(&self, name: &str, arguments: Params) -> Option<(Request, bool)> {
        let Some((place, tool)) = self.routes.get(name) else {
            let first =
                self.servers.first().filter(|it| it.mapped().names().all(|it| it != name))?;
            return Some((
                Request { params: arguments, ..Request::new(name, first.id().as_str()) },
                true,
            ));
        };
        let mapped = self.servers[*place].mapped();
        Some((mapped.request(tool, arguments), mapped.only_reads(tool)))
    }

    /// The tools that are mapped, offered and of some use. No other server is even started.
    pub(super) async fn list(&self, gate: &Gate) -> Result<Vec<Tool>, Failure> {
        let mut listed = Vec::new();
        for (place, server) in self.servers.iter().enumerate() {
            let (mapped, mut usable) = (server.mapped(), HashMap::new());
            for (name, (of, tool)) in &self.routes {
                if *of == place && mapped.is_usable(tool, gate).await? {
                    usable.insert(tool.as_str(), name);
                }
            }
            if usable.is_empty() {
                continue;
            }
            for mut tool in server.tools().await? {
                let Some(name) = usable.remove(&*tool.name) else { continue };
                mapped.narrow_schema(&tool.name, Arc::make_mut(&mut tool.input_schema));
                // A client may act on hints, so it gets the mapping's word and not the server's.
                tool.annotations =
                    Some(ToolAnnotations::new().read_only(mapped.only_reads(&tool.name)));
                // A filtered listing has no structured content, nor has an answer from the record
                // that was too long to keep.
                (tool.output_schema, tool.meta, tool.name) = (None, None, name.clone().into());
                listed.push(tool);
            }
        }
        Ok(listed)
    }
}
