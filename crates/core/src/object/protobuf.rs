//! Reading Kubernetes' protobuf in place. Only pods and nodes are read this way, and nothing is written.

use std::borrow::Cow;
use std::sync::Arc;

use serde::de::IgnoredAny;

/// Starts every object that is not inside a list.
const MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed protobuf")]
pub struct Malformed;

/// The bytes of a message. Iterating gives its fields with their numbers, and ends after an error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a>(pub &'a [u8]);

#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A value that takes in each occurrence of its field.
pub trait Merge<'a> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed>;
}

impl<'a> Message<'a> {
    /// The message inside an object's envelope; `None` if the bytes are not protobuf.
    pub fn unwrap_object(bytes: &'a [u8]) -> Option<Result<Self, Malformed>> {
        bytes.strip_prefix(MAGIC).map(|envelope| Self(envelope).part(2))
    }

    /// The first field with this number, without passing over the rest. A missing one is an error.
    pub fn part(self, number: u64) -> Result<Self, Malformed> {
        for field in self {
            let (found, field) = field?;
            if found == number {
                return field.message();
            }
        }
        Err(Malformed)
    }

    pub fn read<T: Default + Merge<'a>>(self) -> Result<T, Malformed> {
        let mut value = T::default();
        value.merge(Field::Bytes(self.0)).map(|()| value)
    }

    fn field(&mut self) -> Result<(u64, Field<'a>), Malformed> {
        let tag = self.varint()?;
        let length = match tag & 7 {
            0 => return Ok((tag >> 3, Field::Number(self.varint()?))),
            1 => 8,
            2 => usize::try_from(self.varint()?).map_err(|_| Malformed)?,
            5 => 4,
            _ => return Err(Malformed),
        };
        Ok((tag >> 3, Field::Bytes(self.0.split_off(..length).ok_or(Malformed)?)))
    }

    fn varint(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(Malformed)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }
}

impl<'a> Iterator for Message<'a> {
    type Item = Result<(u64, Field<'a>), Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.field().inspect_err(|_| self.0 = &[]))
    }
}

impl<'a> Field<'a> {
    pub fn message(self) -> Result<Message<'a>, Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(Message(bytes)),
            Self::Number(_) => Err(Malformed),
        }
    }

    /// Bytes that are not UTF-8, as a container's last words can be, are replaced, as they are in JSON.
    pub fn text(self) -> Result<Cow<'a, str>, Malformed> {
        let bytes = self.message()?.0;
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }

    fn number(self) -> Result<i64, Malformed> {
        match self {
            Self::Number(number) => Ok(number.cast_signed()),
            Self::Bytes(_) => Err(Malformed),
        }
    }
}

/// Makes a struct readable, given each field's number. `2/10` is field 10 of a message that JSON inlines as field 2.
macro_rules! message {
    ($type:ty { $($number:literal $(/ $inner:literal)? $name:ident),* $(,)? }) => {
        const _: () = {
            use $crate::object::protobuf::{Field, Malformed, Merge};

            impl<'a> Merge<'a> for $type {
                fn merge(&mut self, message: Field<'a>) -> Result<(), Malformed> {
                    for field in message.message()? {
                        match field? {
                            $(($number, field) => {
                                $(let found = field.message()?.find(|field| matches!(field, Ok(($inner, _)) | Err(_)));
                                let Some((_, field)) = found.transpose()? else { continue };)?
                                self.$name.merge(field)?
                            })*
                            _ => {}
                        }
                    }
                    Ok(())
                }
            }

            impl<'a> Merge<'a> for Option<$type> {
                fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
                    self.get_or_insert_default().merge(field)
                }
            }
        };
    };
}
pub(crate) use message;

/// Makes types readable whose last occurrence wins.
macro_rules! scalars {
    ($($type:ty = |$field:pat_param| $value:expr;)*) => {$(
        impl<'a> Merge<'a> for $type {
            fn merge(&mut self, $field: Field<'a>) -> Result<(), Malformed> {
                *self = $value;
                Ok(())
            }
        }
    )*};
}

scalars! {
    i64 = |field| field.number()?;
    i32 = |field| field.number()?.try_into().map_err(|_| Malformed)?;
    u16 = |field| field.number()?.try_into().map_err(|_| Malformed)?;
    Option<bool> = |field| Some(field.number()? != 0);
    Cow<'a, str> = |field| field.text()?;
    String = |field| field.text()?.into();
    Option<String> = |field| Some(field.text()?.into());
    Arc<str> = |field| field.text()?.into();
    Message<'a> = |field| field.message()?;
    IgnoredAny = |_| IgnoredAny;
    Option<IgnoredAny> = |_| Some(IgnoredAny);
}

impl<'a, T: Default + Merge<'a>> Merge<'a> for Vec<T> {
    fn merge(&mut self, field: Field<'a>) -> Result<(), Malformed> {
        self.push(field.message()?.read()?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impossible_lengths_and_numbers_end_the_message_with_an_error() {
        let huge_length = b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
        for bytes in [&huge_length[..], &[0xff; 12], b"\x0b", b"\x09\x00"] {
            assert_eq!(
                Message(bytes).map(|field| field.err()).collect::<Vec<_>>(),
                [Some(Malformed)]
            );
        }
    }
}
