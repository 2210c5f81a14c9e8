//! Just enough HTTP/1.1 for the example. A real service would use `hyper`.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

const LONGEST_HEAD: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(300);
const BAD_REQUEST: &str = "400 Bad Request";

pub struct Request {
    pub method: String,
    pub path: String,
    pub body: Vec<u8>,
}

pub struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Response {
    pub fn ok(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { status: "200 OK", content_type, body: body.into() }
    }

    pub fn error(status: &'static str) -> Self {
        Self { status, content_type: "text/plain", body: format!("{status}\n").into() }
    }

    async fn send(&self, stream: &mut TcpStream) -> io::Result<()> {
        let Self { status, content_type, body } = self;
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(head.as_bytes()).await?;
        stream.write_all(body).await
    }
}

/// Answers requests until the client leaves, or sends one that is refused.
pub async fn converse<F: Future<Output = io::Result<Response>>>(
    stream: TcpStream,
    answer: fn(Request) -> F,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        match tokio::time::timeout(PATIENCE, receive(&mut stream)).await?? {
            Ok(request) => answer(request).await?.send(stream.get_mut()).await?,
            Err(status) => return Response::error(status).send(stream.get_mut()).await,
        }
    }
}

/// The next request, or the status that refuses it.
async fn receive(stream: &mut BufReader<TcpStream>) -> io::Result<Result<Request, &'static str>> {
    let (mut head, mut limited) = (Vec::new(), (&mut *stream).take(LONGEST_HEAD));
    while !head.ends_with(b"\r\n\r\n") && limited.read_until(b'\n', &mut head).await? > 0 {}
    if head.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let Some((mut request, len)) = parse(&head) else { return Ok(Err(BAD_REQUEST)) };
    // The client chooses this size. Past the memory limit it is an ordinary error, not an abort.
    if request.body.try_reserve_exact(len).is_err() {
        return Ok(Err("503 Service Unavailable"));
    }
    while request.body.len() < len {
        if stream.read_buf(&mut request.body).await? == 0 {
            return Ok(Err(BAD_REQUEST));
        }
    }
    Ok(Ok(request))
}

/// A request without its body, and the length of that.
fn parse(head: &[u8]) -> Option<(Request, usize)> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    let is_complete = parsed.parse(head).ok()?.is_complete();
    let header = |name: &str| parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    if !is_complete || header("transfer-encoding").is_some() {
        return None;
    }
    let len = header("content-length").map_or(Some(0), |len| str::from_utf8(len.value).ok()?.parse().ok())?;
    Some((Request { method: parsed.method?.into(), path: parsed.path?.into(), body: Vec::new() }, len))
}
