//! Directories and confined programs as Steward resources and participants.
