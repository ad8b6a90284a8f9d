//! Builds the JSON Schema of a struct from its declaration.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value};

use crate::field::Field;

pub(crate) struct Object {
    description: String,
    lenient: bool,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
}

fn describe(doc_lines: &[&str]) -> String {
    doc_lines.concat().trim().to_owned()
}

impl Object {
    pub fn new(doc: &[&str], lenient: bool) -> Self {
        Self { description: describe(doc), lenient, properties: Map::new(), required: Vec::new() }
    }

    pub fn required<T: Field>(
        &mut self,
        generator: &mut SchemaGenerator,
        key: &'static str,
        doc: &[&str],
    ) {
        self.required.push(key);
        self.add(key, doc, T::schema(generator));
    }

    pub fn optional<T: Field>(
        &mut self,
        generator: &mut SchemaGenerator,
        key: &str,
        doc: &[&str],
        default: T,
    ) {
        let mut schema = T::schema(generator);
        if self.lenient {
            schema = json_schema!({"anyOf": [schema, {"type": "null"}]});
        }
        if !default.is_absent() {
            schema.insert("default".into(), default.normal());
        }
        self.add(key, doc, schema);
    }

    fn add(&mut self, key: &str, doc: &[&str], mut schema: Schema) {
        schema.insert("description".into(), describe(doc).into());
        self.properties.insert(key.into(), schema.into());
    }

    pub fn finish(self) -> Schema {
        json_schema!({
            "description": self.description,
            "type": "object",
            "properties": self.properties,
            "required": self.required,
            "additionalProperties": false
        })
    }
}
