//! Writing to the terminal and the log. Text from a cluster or a file must neither steer the one nor forge a line of the other.

use std::io::{self, Write};

/// Keeps each write to one line. The logger makes one for each event.
pub struct OneLine<W>(pub W);

/// `text` on one line, with no control character.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Unlike `print!`, this does not panic when the reader has gone, as `head` does.
pub fn print(text: &str) {
    let _ = io::stdout().lock().write_all(text.as_bytes());
}

pub fn print_lines(lines: impl IntoIterator<Item = String>) {
    for line in lines {
        print(&(plain(&line) + "\n"));
    }
}

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = plain(String::from_utf8_lossy(event).trim_end()) + "\n";
        self.0.write_all(line.as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_cannot_forge_a_line_of_the_log() {
        let mut log = OneLine(Vec::new());
        log.write_all(b"WARN a\r\nINFO b\x1b[2J\x07c\n").unwrap();
        assert_eq!(log.0, b"WARN a  INFO b [2J c\n");
    }
}
