//! A hash-chained JSON Lines journal that stores Steward relationships.
