//! Git's index file, as `gitformat-index(5)` describes its versions 2 to 4.

/// The paths that Git tracks, and what is staged for them.
#[derive(Default)]
pub(super) struct Index {
    /// Sorted by their bytes.
    paths: Vec<Vec<u8>>,
    /// Leaves out the files' times, which a mere `git status` rewrites.
    staged: blake3::Hasher,
}

/// Ten 32-bit fields start an entry, and the mode is the seventh.
const STAT: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const EXTENDED: u8 = 0x40;
/// The stage of a merge, and whether the file is assumed to be unchanged.
const STAGE: u8 = 0xb0;

impl Index {
    /// Adds the entries of one file, in which an object's id has `id_size` bytes. `None` if it is
    /// not understood.
    pub fn add(&mut self, file: &[u8], id_size: usize) -> Option<()> {
        let (version, rest) = file.strip_prefix(b"DIRC")?.split_first_chunk()?;
        let (count, mut rest) = rest.split_first_chunk()?;
        let version = Some(u32::from_be_bytes(*version)).filter(|it| (2..=4).contains(it))?;
        let mut path = Vec::new();
        for _ in 0..u32::from_be_bytes(*count) {
            let (entry, flags) = (rest, *rest.get(STAT + id_size)?);
            let fixed = STAT + id_size + if flags & EXTENDED == 0 { 2 } else { 4 };
            rest = rest.get(fixed..)?;
            // Version 4 gives each path as a change to the end of the one before.
            let shared =
                if version == 4 { path.len().checked_sub(number(&mut rest)?)? } else { 0 };
            let length = rest.iter().take(8 << 10).position(|byte| *byte == 0)?;
            path.truncate(shared);
            path.extend(&rest[..length]);
            rest = match version {
                4 => &rest[length + 1..],
                _ => entry.get((fixed + length + 1).next_multiple_of(8)..)?,
            };
            let more_flags = &entry[STAT + id_size + 2..fixed];
            for part in [
                &entry[MODE],
                &entry[STAT..STAT + id_size],
                &[flags & STAGE],
                more_flags,
                &path,
                &[0],
            ] {
                self.staged.update(part);
            }
            self.paths.push(Some(path.clone()).filter(|it| it.len() <= 8 << 10)?);
        }
        self.paths.sort_unstable();
        Some(())
    }

    /// Whether a path, or anything below it, is tracked.
    pub fn holds(&self, path: &[u8]) -> bool {
        let from = |start: &[u8]| self.paths.get(self.paths.partition_point(|it| **it < *start));
        let folder = [path, b"/"].concat();
        from(path).is_some_and(|it| it == path)
            || from(&folder).is_some_and(|it| it.starts_with(&folder))
    }

    pub fn staged(&self) -> blake3::Hash {
        self.staged.finalize()
    }
}

/// Reads a number of seven bits a byte, in which each byte that is not the last also adds one.
fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
