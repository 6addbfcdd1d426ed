//! YAML and JSON documents, as a tree that remembers its lines.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

pub const NO_KIND: &str = "this is not a Kubernetes object: it has no `kind`";
pub const SECOND_KIND: &str = "a second `kind` in one document; is a `---` missing?";
const DEEPEST: usize = 64;
const MOST_NODES: usize = 2_000_000;
const MOST_ALIASED_NODES: usize = 200_000;

pub struct Node {
    pub line: u64,
    content: Content,
}

enum Content {
    Map(Vec<(String, Node)>),
    List(Vec<Node>),
    Scalar(Value),
}

/// The documents of `text`, or the line and cause of its first fault.
pub fn documents(text: &str) -> Result<Vec<Node>, (u64, String)> {
    yaml_documents(text).or_else(|fault| json_stream(text).ok_or(fault))
}

fn yaml_documents(text: &str) -> Result<Vec<Node>, (u64, String)> {
    // kubectl reads YAML 1.1, in which 0644 is octal, and lets the last of two equal keys win.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        strict_indentation: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED_NODES },
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST, max_nodes: MOST_NODES, max_events: 2 * MOST_NODES, max_documents: MOST_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error: serde_saphyr::Error| {
        let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
        (error.location().map_or(1, |location| location.line()), cause)
    })
}

/// JSON objects one after another, as `jq` writes them, which is not YAML.
fn json_stream(text: &str) -> Option<Vec<Node>> {
    let mut nodes = Vec::new();
    let mut line = 0;
    let mut counted = 0;
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[std::mem::replace(&mut counted, start)..start]
            .matches('\n')
            .count() as u64;
        let Some(value) = values.next() else { return Some(nodes) };
        nodes.push(Node::of(value.ok()?, line + 1, DEEPEST)?);
    }
}

impl Node {
    fn of(value: Value, line: u64, depth: usize) -> Option<Self> {
        let inner = |value| Self::of(value, line, depth.checked_sub(1)?);
        let content = match value {
            Value::Object(fields) => Content::Map(
                fields
                    .into_iter()
                    .map(|(key, value)| Some((key, inner(value)?)))
                    .collect::<Option<_>>()?,
            ),
            Value::Array(items) => Content::List(items.into_iter().map(inner).collect::<Option<_>>()?),
            scalar => Content::Scalar(scalar),
        };
        Some(Self { line, content })
    }

    pub fn value(&self) -> Value {
        match &self.content {
            Content::Map(fields) => fields.iter().map(|(key, node)| (key.clone(), node.value())).collect(),
            Content::List(items) => items.iter().map(Self::value).collect(),
            Content::Scalar(value) => value.clone(),
        }
    }

    /// A field of a map, or an item of a list.
    pub fn child(&self, step: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(fields) => fields.iter().rfind(|field| field.0 == step).map(|field| &field.1),
            Content::List(items) => items.get(step.parse::<usize>().ok()?),
            Content::Scalar(_) => None,
        }
    }

    /// The line of a second `kind`, which means that two documents have run together.
    pub fn second_kind(&self) -> Option<u64> {
        let Content::Map(fields) = &self.content else {
            return None;
        };
        fields
            .iter()
            .filter(|field| field.0 == "kind")
            .nth(1)
            .map(|field| field.1.line)
    }

    /// The objects that this stands for: itself, or the items of an array or of a `List`.
    pub fn objects(self) -> Vec<Self> {
        let kind = self.child("kind").map(Self::value).unwrap_or_default();
        let is_list = kind.as_str().is_some_and(|kind| kind.ends_with("List")) && self.child("items").is_some();
        match self.content {
            Content::Scalar(Value::Null) => Vec::new(),
            Content::Map(fields) if fields.is_empty() => Vec::new(),
            Content::List(items) => items.into_iter().flat_map(Self::objects).collect(),
            Content::Map(fields) if is_list => fields
                .into_iter()
                .filter(|field| field.0 == "items")
                .flat_map(|field| field.1.objects())
                .collect(),
            _ => vec![self],
        }
    }

    /// The line of a path such as `spec.containers[0].name`, or of as much of it as exists.
    pub fn line_of(&self, path: &str) -> u64 {
        let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let mut node = self;
        for step in steps {
            let Some(child) = node.child(step) else { break };
            node = child;
        }
        node.line
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned {
            value: content,
            referenced,
            ..
        } = Spanned::deserialize(deserializer)?;
        Ok(Self {
            line: referenced.line(),
            content,
        })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    /// kubectl turns `3.0` into 3.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Content, E> {
        Ok(Content::Scalar(if value.fract() == 0.0 && value.abs() < 1e15 {
            (value as i64).into()
        } else {
            value.into()
        }))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Content, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Node>()? {
            fields.push((
                key.value,
                Node {
                    line: key.referenced.line(),
                    ..value
                },
            ));
        }
        Ok(Content::Map(fields))
    }
}
