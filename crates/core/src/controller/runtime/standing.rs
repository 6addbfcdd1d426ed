//! Which owners a controller syncs.

/// Whether an owner is synced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It is.
    #[default]
    Active,
    /// It needs no more syncs, and the memory of it is dropped.
    Finished,
    /// It is another controller's.
    Foreign,
}
