//! A reply's body, which keeps its request in flight until the last byte has been written.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::stream::EndOnDrain;
use crate::connection::Exchange;

pin_project! {
    #[project = SourceProjection]
    pub(super) enum Source<B> {
        App { #[pin] body: B },
        /// A body that igo produced. It is boxed to keep the usual response small and cheap to
        /// move.
        Own { bytes: Box<Bytes> },
    }
}

impl<B: Body> Source<B> {
    #[inline]
    pub(super) fn app(body: B) -> Self {
        Self::App { body }
    }

    pub(super) fn own(bytes: Bytes) -> Self {
        Self::Own { bytes: Box::new(bytes) }
    }

    #[inline]
    pub(super) fn size_hint(&self) -> SizeHint {
        match self {
            Self::App { body } => body.size_hint(),
            Self::Own { bytes } => SizeHint::with_exact(bytes.len() as u64),
        }
    }
}

pin_project! {
    pub(crate) struct ReplyBody<B> {
        #[pin]
        source: Source<B>,
        end_on_drain: Option<Box<EndOnDrain>>,
        exchange: Exchange,
    }
}

impl<B> ReplyBody<B> {
    #[inline]
    pub(super) fn new(
        source: Source<B>,
        end_on_drain: Option<Box<EndOnDrain>>,
        exchange: Exchange,
    ) -> Self {
        Self { source, end_on_drain, exchange }
    }

    pub(super) fn exchange(&self) -> &Exchange {
        &self.exchange
    }
}

impl<B: Body<Data = Bytes>> Body for ReplyBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline(always)]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        if this.end_on_drain.as_mut().is_some_and(|end_on_drain| end_on_drain.is_due(cx)) {
            return Poll::Ready(None);
        }
        let mut frame = match this.source.project() {
            SourceProjection::App { body } => ready!(body.poll_frame(cx)),
            SourceProjection::Own { bytes } if bytes.is_empty() => None,
            SourceProjection::Own { bytes } => Some(Ok(Frame::data(std::mem::take(&mut **bytes)))),
        };
        if let Some(end_on_drain) = this.end_on_drain
            && let Some(Ok(frame)) = &mut frame
            && let Some(data) = frame.data_mut()
        {
            end_on_drain.pass(data);
        }
        Poll::Ready(frame)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::App { body } => body.is_end_stream(),
            Source::Own { bytes } => bytes.is_empty(),
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
