//! A command's own exit code, which travels as its error. Any other error exits with 1.

use std::fmt;
use std::process::ExitCode;

use anyhow::{Error, Result};

use crate::output;

#[derive(Debug)]
struct Exit {
    code: u8,
    error: Option<Error>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            Some(error) => write!(f, "{error:#}"),
            None => write!(f, "exit code {}", self.code),
        }
    }
}

impl std::error::Error for Exit {}

/// Ends a command that has said all that it has to say.
pub(crate) fn with(code: u8) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Exit { code, error: None }.into()),
    }
}

/// Gives an error this exit code, unless it has one: `.map_err(exit::failing_with(2))`.
pub(crate) fn failing_with(code: u8) -> impl Fn(Error) -> Error {
    move |error| {
        if error.is::<Exit>() {
            return error;
        }
        let error = Some(error);
        Exit { code, error }.into()
    }
}

/// Prints the error that ended a command.
pub(crate) fn report(error: &Error) -> ExitCode {
    let exit = error.downcast_ref::<Exit>();
    if exit.is_none_or(|exit| exit.error.is_some()) {
        output::progress(format_args!("error: {error:#}"));
    }
    ExitCode::from(exit.map_or(1, |exit| exit.code))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_verdict_keeps_its_code_and_a_failure_its_message() {
        let code = |error: &Error| error.downcast_ref::<Exit>().unwrap().code;
        assert!(with(0).is_ok());
        assert_eq!(code(&with(1).map_err(failing_with(2)).unwrap_err()), 1);
        let failed = failing_with(2)(anyhow!("cause").context("effect"));
        assert_eq!(code(&failed), 2);
        assert_eq!(format!("{failed:#}"), "effect: cause");
    }
}
