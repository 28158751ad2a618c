//! Stubs for a build without TLS. No value of these types can exist.

use std::{
    io::{self, IoSlice},
    task::{Context, Poll},
};

use igo_core::{Config, Result};
use tokio::{io::ReadBuf, sync::Semaphore};

use crate::{settings::Settings, tcp::Tcp};

#[derive(Clone)]
pub(crate) enum Tls {}

pub(crate) enum Session {}

impl Tls {
    pub(crate) fn open(config: &Config, settings: &Settings) -> Result<Self> {
        let reason = "this build has no TLS. Run `igo enable tls`, which turns on the Cargo feature \
                      `tls` of igo-http";
        Err(config.invalid(&format!("{}.tls", settings.section), reason))
    }

    pub(crate) fn watch_files(&self) -> impl Future<Output = ()> + use<> {
        async {}
    }

    pub(crate) fn handshake_permits(&self) -> &Semaphore {
        match *self {}
    }

    pub(crate) fn accept(&self, _: Tcp) -> Box<Session> {
        match *self {}
    }
}

impl Session {
    pub(crate) fn tcp(&self) -> Option<&Tcp> {
        match *self {}
    }

    pub(crate) fn tcp_mut(&mut self) -> Option<&mut Tcp> {
        match *self {}
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        match *self {}
    }

    pub(crate) fn take_received(&mut self) -> u64 {
        match *self {}
    }

    pub(crate) fn poll_handshake(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        match *self {}
    }

    pub(crate) fn poll_has_input(&mut self, _: &mut Context<'_>) -> Poll<io::Result<bool>> {
        match *self {}
    }

    pub(crate) fn poll_read(
        &mut self,
        _: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match *self {}
    }

    pub(crate) fn poll_write(
        &mut self,
        _: &mut Context<'_>,
        _: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match *self {}
    }

    pub(crate) fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        match *self {}
    }

    pub(crate) fn withhold_close_notify(&mut self) {
        match *self {}
    }

    pub(crate) fn poll_close_notify(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        match *self {}
    }
}
