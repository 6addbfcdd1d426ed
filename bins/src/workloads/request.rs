//! Which workloads the arguments name. They are written as for `kubectl get`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;

use crate::cli::dns_name;
use crate::kind::Kind;

#[derive(Debug, PartialEq)]
pub enum Request {
    Kinds(BTreeSet<Kind>),
    Names(BTreeMap<Kind, BTreeSet<String>>),
}

impl Request {
    /// No word at all, like the word `all`, stands for `every_kind`.
    pub fn parse(words: &[String], every_kind: &[Kind]) -> Result<Self> {
        let mut names: BTreeMap<Kind, BTreeSet<String>> = BTreeMap::new();
        let mut add = |kind: &str, name: &str| {
            let name = dns_name(name).map_err(|why| anyhow!("{name:?} is no workload's name: {why}"))?;
            names.entry(parse_kind(kind)?).or_default().insert(name);
            anyhow::Ok(())
        };
        match words {
            [] => return Ok(Self::Kinds(every_kind.iter().copied().collect())),
            [word] if word == "all" => return Self::parse(&[], every_kind),
            [word] if !word.contains('/') => {
                return word.split(',').map(parse_kind).collect::<Result<_>>().map(Self::Kinds);
            }
            [kind, rest @ ..] if !kind.contains('/') => {
                for name in rest {
                    add(kind, name)?;
                }
            }
            _ => {
                for word in words {
                    let Some((kind, name)) = word.split_once('/') else {
                        bail!("{word} is not KIND/NAME, as the first is");
                    };
                    add(kind, name)?;
                }
            }
        }
        Ok(Self::Names(names))
    }
}

fn parse_kind(word: &str) -> Result<Kind> {
    Kind::from_str(word, true)
        .ok()
        .with_context(|| format!("{word} is not job, statefulset, replicaset, deployment, cronjob or daemonset"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Request> {
        let words: Vec<_> = text.split_whitespace().map(String::from).collect();
        Request::parse(&words, &[Kind::Job])
    }

    #[test]
    fn kinds_and_names_are_taken_in_each_of_kubectls_forms() {
        assert_eq!(parse("job/a jobs/b").unwrap(), parse("job b a").unwrap());
        assert_eq!(parse("").unwrap(), parse("all").unwrap());
        let kinds = Request::Kinds([Kind::Statefulset, Kind::Replicaset].into());
        assert_eq!(parse("rs,sts").unwrap(), kinds);
        assert_eq!(parse("sts db").unwrap(), parse("sts/db").unwrap());
        for wrong in ["svc/web", "job/a b", "job job/a", "job/", "job,"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
