//! Tools as a model sees them, apart from any framework.

use std::fmt;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, ready};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use steward_core::Failure;

type Call = dyn Fn(Value) -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync;

/// One thing that a model can call, with the handle that it acts through already bound.
#[derive(Clone)]
pub struct Tool {
    name: &'static str,
    description: &'static str,
    schema: Arc<Map<String, Value>>,
    call: Arc<Call>,
}

impl Tool {
    /// The name that a model calls it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What a model is told about it.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// The JSON Schema of its arguments. It has no references, which some providers refuse.
    pub fn schema(&self) -> &Arc<Map<String, Value>> {
        &self.schema
    }

    /// Calls it. The error's text is meant for the model.
    pub fn call(&self, arguments: Value) -> BoxFuture<'static, Result<Value, Failure>> {
        (self.call)(if arguments.is_null() { Map::new().into() } else { arguments })
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A set of tools, which `steward-rig` and `steward-mcp` serve as it is.
///
/// A tool is an async function of a handle and its arguments. The doc comments on the arguments'
/// type are what the model reads.
///
/// ```
/// use steward_core::Steward;
/// use steward_tools::Tools;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// #[serde(deny_unknown_fields)]
/// struct Forget {
///     /// The id of the note.
///     id: String,
/// }
///
/// fn tools(steward: &Steward) -> Tools {
///     Tools::steward(steward).with("forget", "Drops a note.", steward, |steward, it: Forget| async move {
///         steward.forget(it.id).await?;
///         Ok("forgotten")
///     })
/// }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tools(Vec<Tool>);

impl Tools {
    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool, in place of any other of that name. Each call gets a clone of `handle`.
    ///
    /// A call can be dropped at any point and made again, as when a client times out.
    pub fn with<Handle, Arguments, Work, Output>(
        self,
        name: &'static str,
        description: &'static str,
        handle: &Handle,
        work: impl Fn(Handle, Arguments) -> Work + Send + Sync + 'static,
    ) -> Self
    where
        Handle: Clone + Send + Sync + 'static,
        Arguments: DeserializeOwned + JsonSchema,
        Work: Future<Output = Result<Output, Failure>> + Send + 'static,
        Output: Serialize,
    {
        let handle = handle.clone();
        let call = move |arguments| match serde_json::from_value(arguments) {
            Ok(arguments) => work(handle.clone(), arguments)
                .map(|output| Ok(serde_json::to_value(output?)?))
                .boxed(),
            Err(error) => ready(Err(format!("bad arguments for {name}: {error}").into())).boxed(),
        };
        self.and([Tool { name, description, schema: schema::<Arguments>(), call: Arc::new(call) }])
    }

    /// Adds another set, whose tools take the place of any with the same names.
    pub fn and(mut self, others: impl IntoIterator<Item = Tool>) -> Self {
        for tool in others {
            self.0.retain(|known| known.name != tool.name);
            self.0.push(tool);
        }
        self
    }

    /// Leaves out the tools with these names.
    pub fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|tool| !names.contains(&tool.name));
        self
    }

    /// Passes what each tool gives through `after`.
    pub(crate) fn then<After>(
        mut self,
        after: impl Fn(Result<Value, Failure>) -> After + Clone + Send + Sync + 'static,
    ) -> Self
    where
        After: Future<Output = Result<Value, Failure>> + Send + 'static,
    {
        for tool in &mut self.0 {
            let (call, after) = (tool.call.clone(), after.clone());
            tool.call = Arc::new(move |arguments| call(arguments).then(after.clone()).boxed());
        }
        self
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.iter().find(|tool| tool.name == name)
    }

    /// Each tool, in the sequence in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.0.iter()
    }
}

impl IntoIterator for Tools {
    type Item = Tool;
    type IntoIter = std::vec::IntoIter<Tool>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The arguments of a tool that takes none.
#[derive(Clone, Copy, Debug, serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoArguments {}

fn schema<Arguments: JsonSchema>() -> Arc<Map<String, Value>> {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    let mut members = std::mem::take(schema.ensure_object());
    members.retain(|key, _| !matches!(key.as_str(), "$schema" | "title" | "description"));
    // OpenAI refuses an object that does not list its properties.
    members.entry("properties").or_insert_with(|| Map::new().into());
    Arc::new(members)
}
