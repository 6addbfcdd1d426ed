//! Upstream's `--controllers` flag, read as upstream reads it.

use std::fmt;

const FLAG: &str = "--controllers";

/// The entries of `--controllers`. The default is `*`, as upstream's is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllersFlag(Vec<String>);

impl Default for ControllersFlag {
    fn default() -> Self {
        Self(vec!["*".into()])
    }
}

impl ControllersFlag {
    /// The flag with this value, such as `*,-ttl`.
    pub fn of(value: &str) -> Self {
        Self(value.split(',').map(Into::into).collect())
    }

    /// Finds the flag in a command line, which may be a shell's. `None` if a variable could be hiding its value.
    pub fn in_command<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let mut words = arguments
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(|word| word.trim_matches(['"', '\'']));
        let mut values = Vec::new();
        while let Some(word) = words.next() {
            match word.split_once('=') {
                Some((FLAG, value)) => values.push(value),
                None if word == FLAG => values.extend(words.next()),
                // A variable as a word of its own can hold more flags.
                None if word.starts_with('$') && values.is_empty() => return None,
                _ => {}
            }
        }
        if values.iter().any(|value| value.contains('$')) {
            return None;
        }
        if values.is_empty() {
            return Some(Self::default());
        }
        let unquoted: Vec<_> = values.iter().map(|value| value.trim_matches(['"', '\''])).collect();
        Some(Self::of(&unquoted.join(",")))
    }

    /// Whether it leaves on the controller `name`, which is given without `-controller`. The first entry that names it
    /// decides, and otherwise `*` does.
    pub fn enables(&self, name: &str) -> bool {
        match self.entries().find(|entry| mentions(entry, name)) {
            Some(entry) => !entry.starts_with('-'),
            None => self.entries().any(|entry| entry == "*"),
        }
    }

    /// The entries, such as `*` and `-ttl`.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The same flag with the controller `name` turned off.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.0.retain(|entry| !mentions(entry, name));
        self.0.push(format!("-{name}-controller"));
        self
    }

    /// The same flag with the controller `name` turned on.
    #[must_use]
    pub fn with(mut self, name: &str) -> Self {
        self.0.retain(|entry| !mentions(entry, name));
        if !self.enables(name) {
            self.0.push(format!("{name}-controller"));
        }
        self
    }
}

/// As it is typed, with the flag's name.
impl fmt::Display for ControllersFlag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FLAG}={}", self.0.join(","))
    }
}

fn mentions(entry: &str, name: &str) -> bool {
    entry.trim_start_matches('-').trim_end_matches("-controller") == name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_is_read_as_upstream_reads_it() {
        for (command, is_on) in [
            ("--leader-elect=true", Some(true)),
            ("--controllers=*,tokencleaner,-cronjob", Some(true)),
            ("--controllers=*,-job-controller", Some(false)),
            ("--controllers *,-job", Some(false)),
            ("--controllers=* --controllers=-job", Some(false)),
            ("exec kcm '--controllers=*,-job' --bind-address=$(IP)", Some(false)),
            ("--controllers=deployment", Some(false)),
            ("--controllers=job,-job", Some(true)),
            ("--controllers=$(CONTROLLERS)", None),
            ("exec kcm $ARGUMENTS", None),
        ] {
            let flag = ControllersFlag::in_command([command]);
            assert_eq!(flag.map(|flag| flag.enables("job")), is_on, "{command}");
        }
    }

    #[test]
    fn turning_a_controller_off_and_on_keeps_the_other_entries() {
        let flag = ControllersFlag::in_command(["--controllers=*,job,tokencleaner"]).unwrap();
        let off = flag.without("job");
        assert_eq!(off.to_string(), "--controllers=*,tokencleaner,-job-controller");
        assert_eq!(off.with("job").to_string(), "--controllers=*,tokencleaner");
        let narrow = ControllersFlag::in_command(["--controllers=ttl"]).unwrap();
        assert_eq!(narrow.with("job").to_string(), "--controllers=ttl,job-controller");
    }
}
