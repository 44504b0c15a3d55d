//! The start of a connection, up to the session that serves it.

use quietline_sql::{Context, Error, Session};

use super::Ending;
use super::input::Input;
use super::output::Output;
use crate::wire::frontend::Opening;
use crate::wire::{VERSION, backend, code, violation};

/// The prefix of parameters that ask for an extension of the protocol.
const PROTOCOL_OPTION: &str = "_pq_.";

/// Declines encryption, agrees on the version and opens a session. Any user is let in.
pub(super) async fn start(
    input: &mut Input<'_>,
    output: &Output<'_>,
    ticket: Option<u32>,
    context: &Context,
) -> Result<Session, Ending> {
    let (mut asked_for_tls, mut asked_for_gss) = (false, false);
    loop {
        let asked_before = match Opening::decode(input.packet().await?)? {
            Opening::Tls => &mut asked_for_tls,
            Opening::Gss => &mut asked_for_gss,
            // The protocol gives a cancel request no answer.
            Opening::Cancel => return Err(Ending::Left),
            Opening::Startup { version, parameters } => {
                return Ok(admit(version, parameters, output, ticket, context)?);
            }
        };
        if std::mem::replace(asked_before, true) {
            return Err(violation("encryption was requested twice").into());
        }
        output.push(backend::no_encryption);
        // Bytes sent before the answer was known may have been put there by someone else.
        if input.has_more() {
            return Err(
                violation("received unencrypted data after a request for encryption").into()
            );
        }
    }
}

fn admit(
    version: u32,
    mut parameters: Vec<(&str, &str)>,
    output: &Output<'_>,
    ticket: Option<u32>,
    context: &Context,
) -> Result<Session, Error> {
    let options = parameters.extract_if(.., |(name, _)| name.starts_with(PROTOCOL_OPTION));
    let options: Vec<&str> = options.map(|(name, _)| name).collect();
    if version != VERSION || !options.is_empty() {
        output.push(|out| backend::negotiate_version(out, &options));
    }
    if !parameters.iter().any(|(name, value)| *name == "user" && !value.is_empty()) {
        return Err(Error::new(
            code::INVALID_AUTHORIZATION,
            "no user name specified in startup packet",
        ));
    }
    let number = ticket
        .ok_or_else(|| Error::new(code::TOO_MANY_CONNECTIONS, "sorry, too many clients already"))?;

    output.push(backend::authentication_ok);
    let mut session = Session::new(context, parameters)?;
    output.push(|out| {
        session.report_parameters(|name, value| backend::parameter_status(out, name, value));
        backend::backend_key(out, number);
        backend::ready_for_query(out, session.status());
    });
    Ok(session)
}
