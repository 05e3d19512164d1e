//! Rows of delimited numbers.

use lexical_parse_float::{FromLexicalWithOptions, Options, format::STANDARD};

pub struct RowFormat<'a> {
    width: usize,
    separator: u8,
    missing: &'a [String],
    options: Options,
}

impl<'a> RowFormat<'a> {
    /// `None` unless the two marks are ASCII and a number could hold the decimal one.
    pub fn new(
        width: usize,
        separator: char,
        decimal: char,
        missing: &'a [String],
    ) -> Option<Self> {
        let ascii = |mark: char| mark.is_ascii().then_some(mark as u8);
        let options = Options::builder().decimal_point(ascii(decimal)?);
        Some(Self {
            width,
            separator: ascii(separator)?,
            missing,
            options: options.build().ok()?,
        })
    }

    /// Appends the row's numbers. `None` if it holds anything else, or too few or too many.
    pub fn parse(&self, row: &str, out: &mut Vec<f64>) -> Option<()> {
        let mut rest = Some(row);
        for _ in 0..self.width {
            let (value, length) = self.first_field(rest?)?;
            out.push(value);
            rest = rest?.get(length + 1..);
        }
        rest.is_none().then_some(())
    }

    /// Its value and length. Most fields end where their number does, which saves a search.
    #[inline(always)]
    fn first_field(&self, text: &str) -> Option<(f64, usize)> {
        let bytes = text.as_bytes();
        let ends_at = |at: usize| bytes.get(at).is_none_or(|&byte| byte == self.separator);
        match f64::from_lexical_partial_with_options::<STANDARD>(bytes, &self.options) {
            Ok((value, length)) if length > 0 && ends_at(length) => Some((value, length)),
            _ => {
                let field = text.split(char::from(self.separator)).next()?;
                Some((self.padded_or_missing(field.trim())?, field.len()))
            }
        }
    }

    fn padded_or_missing(&self, field: &str) -> Option<f64> {
        match self.missing.iter().any(|mark| mark == field) {
            true => Some(f64::NAN),
            false => {
                f64::from_lexical_with_options::<STANDARD>(field.as_bytes(), &self.options).ok()
            }
        }
    }
}
