//! Keeps cached JSON small. The objects of a kind are much alike, so each is compressed against
//! a few samples of the others.

use std::borrow::Cow;
use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};

/// The samples are read anew for each object, so more would cost time.
const DICTIONARY_BYTES: usize = 12 << 10;

pub(super) enum Text {
    Plain(Box<str>),
    Packed {
        dictionary: Arc<[u8]>,
        bytes: Box<[u8]>,
        length: usize,
    },
}

impl Text {
    pub(super) fn get(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            Self::Packed {
                dictionary,
                bytes,
                length,
            } => {
                let bytes = decompress_with_dict(bytes, *length, dictionary).ok();
                let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                Cow::Owned(text.expect("it was packed from text, with this dictionary"))
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Packed { length, .. } => *length,
        }
    }
}

/// Packs the objects of one kind.
#[derive(Default)]
pub struct Packer {
    dictionary: Arc<[u8]>,
    packed: u64,
    /// An object keeps its dictionary alive, so a new one is made ever more rarely.
    next_sample: u64,
}

impl Packer {
    pub(super) fn pack(&mut self, text: &mut Text) {
        let Text::Plain(plain) = text else { return };
        let plain = plain.as_bytes();
        let bytes = compress_with_dict(plain, &self.dictionary);
        let (dictionary, length) = (self.dictionary.clone(), plain.len());
        self.packed += 1;
        let is_novel = bytes.len() > length / 5;
        if is_novel && self.packed >= self.next_sample {
            let samples = [&dictionary, &plain[..length.min(DICTIONARY_BYTES / 2)]].concat();
            self.dictionary = samples[samples.len().saturating_sub(DICTIONARY_BYTES)..].into();
            self.next_sample = self.packed.saturating_mul(2);
        }
        if bytes.len() < length {
            *text = Text::Packed {
                dictionary,
                bytes: bytes.as_slice().into(),
                length,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn noise(rng: &mut fastrand::Rng, length: usize) -> String {
        (0..length).map(|_| rng.char('0'..='ÿ')).collect()
    }

    /// Packs them all, checks that they come back, and counts the bytes that are held.
    fn held(texts: &[String]) -> usize {
        let mut packer = Packer::default();
        let mut packed: Vec<_> = texts.iter().map(|it| Text::Plain((**it).into())).collect();
        packed.iter_mut().for_each(|text| packer.pack(text));
        assert!(packed.iter().map(Text::get).eq(texts.iter().map(Cow::from)));
        let mut dictionaries = HashSet::new();
        let size = |text: &Text| match text {
            Text::Plain(text) => text.len(),
            Text::Packed {
                dictionary, bytes, ..
            } => {
                bytes.len()
                    + dictionary.len() * usize::from(dictionaries.insert(dictionary.as_ptr()))
            }
        };
        packed.iter().map(size).sum()
    }

    #[test]
    fn objects_that_are_alike_take_a_fraction_and_others_little_more_than_they_are() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let size = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();
        let shared = noise(rng, 2000);
        let alike: Vec<_> = (0..500).map(|_| noise(rng, 50) + &shared).collect();
        assert!(held(&alike) < size(&alike) / 10);
        let mut unlike: Vec<_> = (0..500).map(|length| noise(rng, 10 * length)).collect();
        unlike.push(shared.repeat(100));
        assert!(held(&unlike) < size(&unlike) * 11 / 10);
    }
}
