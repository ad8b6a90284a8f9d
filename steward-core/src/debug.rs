//! `Debug` for handles, which must not print the relationship that is behind them.

/// Shows a type's name, and these of its fields.
macro_rules! debug {
    ($name:ident $(<$life:lifetime>)? $(: $($field:ident),+)?) => {
        impl std::fmt::Debug for $name $(<$life>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    $($(.field(stringify!($field), &self.$field))+)?
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use debug;
