//! An exact algebra of authority: judge, compare and narrow grants.
