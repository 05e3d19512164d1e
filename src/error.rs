//! Everything that can go wrong in the core.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("X holds {} at row {row}, column {column}", if value.is_nan() { "NaN" } else { "infinity" })]
    NonFinite {
        row: usize,
        column: usize,
        value: f64,
    },
    #[error("the values in column {0} of X are too large or too small to square; rescale it")]
    OutOfRange(usize),
    #[error(
        "the model without features has no valid mean under this link; \
         fit an intercept, check the offset or choose another link"
    )]
    NoValidStart,
    #[error(
        "the fit does not converge: some means lie on the edge of the link's domain, or span too \
         many orders of magnitude for the dispersion; try the log link or dispersion=\"auto\""
    )]
    OnTheEdge,
    #[error("there is not enough memory for {purpose}, which needs about {} MB more", bytes >> 20)]
    OutOfMemory { purpose: &'static str, bytes: usize },
    #[error("{0}")]
    Invalid(String),
    #[error("the fit was interrupted")]
    Interrupted,
    /// Raised by the caller's own code, and handed back to it unchanged.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

/// Asks the allocator first, since a failure in the midst of the work would abort the process.
pub fn require_memory(n_numbers: usize, purpose: &'static str) -> Result<()> {
    let (mut trial, bytes) = (Vec::<f64>::new(), n_numbers.saturating_mul(8));
    // A small request would cost more time than it could save trouble.
    if bytes > 32 << 20 && trial.try_reserve_exact(n_numbers).is_err() {
        return Err(Error::OutOfMemory { purpose, bytes });
    }
    drop(std::hint::black_box(trial));
    Ok(())
}

pub fn require(condition: bool, message: &str) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Error::Invalid(message.to_owned()))
    }
}
