//! Bearer tokens, and the files that they rotate in.

use std::path::PathBuf;

use http::HeaderValue;
use kube::config::AuthInfo;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tower::BoxError;

/// kube would send its last newline, and go on with a rotated token for a minute.
pub(super) struct TokenFile {
    path: PathBuf,
    /// Stands in while the file cannot be read, as it is being replaced.
    last: Mutex<HeaderValue>,
}

impl TokenFile {
    /// As in kubectl, the file wins over a `token` beside it, which serves until it can be read.
    pub(super) fn of(user: &AuthInfo) -> Result<Option<Self>, String> {
        let Some(path) = user.token_file.as_ref().map(PathBuf::from) else {
            return Ok(None);
        };
        let first = match (read(&path), &user.token) {
            (Ok(token), _) => token,
            (Err(_), Some(token)) => bearer(token.expose_secret())?,
            (Err(error), None) => {
                return Err(format!("cannot use the token file {path:?}: {error}"));
            }
        };
        let last = Mutex::new(first);
        Ok(Some(Self { path, last }))
    }

    pub(super) fn token(&self) -> HeaderValue {
        let mut last = self.last.lock();
        if let Ok(token) = read(&self.path) {
            *last = token;
        }
        last.clone()
    }
}

fn read(path: &std::path::Path) -> Result<HeaderValue, BoxError> {
    Ok(bearer(&std::fs::read_to_string(path)?)?)
}

pub(super) fn bearer(token: &str) -> Result<HeaderValue, &'static str> {
    if token.trim().is_empty() {
        return Err("the token is empty");
    }
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| "the token has a line break or a control character in it")?;
    value.set_sensitive(true);
    Ok(value)
}
