//! A map from supports to what was computed for them, in bounded memory.

use rustc_hash::FxHashMap;

use super::Key;

const MAX_BYTES: usize = 64 << 20;

/// Two generations: when the newer is full the older is dropped, so what is in use stays.
#[derive(Clone)]
pub struct Cache<T> {
    newer: FxHashMap<Key, (T, usize)>,
    older: FxHashMap<Key, (T, usize)>,
    newer_bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self {
            newer: FxHashMap::default(),
            older: FxHashMap::default(),
            newer_bytes: 0,
        }
    }
}

impl<T: Clone> Cache<T> {
    pub fn get(&mut self, key: Key) -> Option<T> {
        if let Some((value, _)) = self.newer.get(&key) {
            return Some(value.clone());
        }
        let (value, bytes) = self.older.remove(&key)?;
        self.insert(key, value.clone(), bytes);
        Some(value)
    }

    pub fn insert(&mut self, key: Key, value: T, bytes: usize) {
        if self.newer_bytes > MAX_BYTES {
            self.older = std::mem::take(&mut self.newer);
            self.newer_bytes = 0;
        }
        self.newer_bytes += bytes;
        self.newer.insert(key, (value, bytes));
    }
}
