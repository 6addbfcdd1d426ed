//! Writes the two kinds of protobuf field that Kubernetes' messages are made of.

/// A string or a message.
pub fn field(number: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let mut bytes = Vec::with_capacity(content.len() + 8);
    push_varint(&mut bytes, number << 3 | 2);
    push_varint(&mut bytes, content.len() as u64);
    bytes.extend_from_slice(content);
    bytes
}

/// An integer or a boolean.
pub fn integer(number: u64, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_varint(&mut bytes, number << 3);
    push_varint(&mut bytes, value);
    bytes
}

/// A message of these fields.
pub fn message(number: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    field(number, fields.concat())
}

/// An object or a list, as a reply or an event holds it.
pub fn envelope(content: &[u8]) -> Vec<u8> {
    [&b"k8s\0"[..], &field(2, content)].concat()
}

fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
