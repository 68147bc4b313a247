//! Sends many HTTP/2 frames with one system call.
//!
//! Some drivers take frames of only 16 KiB, and the HTTP/2 library flushes after each. A full frame is nearly always
//! followed by another, so its flush is put off until the connection's task is next polled.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

const FRAME_BYTES: usize = 16 << 10;
const BUFFER_BYTES: usize = 256 << 10;

/// The task that writes must also be the one that reads, as an HTTP/2 connection's is.
pub(crate) struct Gathering<T> {
    socket: BufWriter<T>,
    /// The bytes written since the last call of `poll_flush`.
    written: usize,
}

impl<T: AsyncWrite + Unpin> Gathering<T> {
    pub fn new(socket: T) -> Self {
        Self { socket: BufWriter::with_capacity(BUFFER_BYTES, socket), written: 0 }
    }

    fn socket(&mut self) -> Pin<&mut BufWriter<T>> {
        Pin::new(&mut self.socket)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for Gathering<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // The peer may be waiting for what is held here. If its socket is full, reading must still go on.
        let _ = self.socket().poll_flush(context)?;
        self.socket().poll_read(context, into)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Gathering<T> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let bytes = ready!(self.socket().poll_write_vectored(context, parts))?;
        self.written += bytes;
        Poll::Ready(Ok(bytes))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.written) >= FRAME_BYTES {
            context.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        self.socket().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    fn arrived(peer: &mut DuplexStream) -> usize {
        peer.read(&mut vec![0; BUFFER_BYTES]).now_or_never().map_or(0, Result::unwrap)
    }

    #[tokio::test]
    async fn full_frames_wait_for_a_short_one_or_for_a_read() {
        let (ours, mut peer) = duplex(BUFFER_BYTES);
        let mut ours = Gathering::new(ours);
        for (bytes, expected) in
            [(FRAME_BYTES, 0), (FRAME_BYTES, 0), (9, 2 * FRAME_BYTES + 9), (FRAME_BYTES, 0)]
        {
            ours.write_all(&vec![1; bytes]).await.unwrap();
            ours.flush().await.unwrap();
            assert_eq!(arrived(&mut peer), expected);
        }
        assert!(ours.read(&mut [0]).now_or_never().is_none());
        assert_eq!(arrived(&mut peer), FRAME_BYTES);
    }
}
