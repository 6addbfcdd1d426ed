//! Tests on the fake that need exact timing, or several managers. They are one program, since each costs a link.

mod crowded_jobs;
mod garbled_watch;
mod leadership;
mod lost_watches;
mod shadow;
mod shared_watches;
mod simulation;
mod standing_down;
mod turns;
