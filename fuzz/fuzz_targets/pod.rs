//! No bytes may make the decoders of pods and of failures panic.
#![no_main]

use oarsman_core::Status;
use oarsman_core::object::Decoder;
use oarsman_core::pods::Pod;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = oarsman_core::cache::decode::<Pod>(bytes, &mut Decoder::keeping_annotations(&["cost"]));
    Status::from_reply(500, bytes);
});
