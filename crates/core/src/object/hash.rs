//! A hash that is the same in every release, for names that are stored in the cluster.

/// 32-bit FNV-1 (not FNV-1a), as upstream uses for the names of revisions.
pub fn fnv1(bytes: impl IntoIterator<Item = u8>) -> u32 {
    bytes.into_iter().fold(2_166_136_261, |hash, byte| {
        hash.wrapping_mul(16_777_619) ^ u32::from(byte)
    })
}

/// A hash as upstream writes it into a name: its decimal digits, each as a character that can spell no word.
pub fn spell_hash(hash: u32) -> String {
    let digits = hash.to_string().into_bytes();
    let spelt = digits.iter().map(|digit| b"456789bcdf"[usize::from(digit - b'0')]);
    spelt.map(char::from).collect()
}
