//! The h2c and gRPC clients against servers that turn calls away.

use h2::Reason;
use lab_model::{Protocol, Stack, event::Outcome};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    peers::{accept, accept_h2},
    rig::{Caller, listen, once},
};

const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
/// With no error, and no stream taken.
const GOAWAY: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const PREFACE_BYTES: usize = 24;
const HEADERS_FRAME: u8 = 1;

#[tokio::test]
async fn a_refused_stream_is_resent_once() {
    for stack in [Stack::Http, Stack::Grpc] {
        let (listener, service) = listen().await;
        let mut caller = Caller::start(service, stack, once(Protocol::H2c, 1)).await;
        let ((mut connection, port), mut streams) = (accept_h2(&listener).await, 0);
        let request = loop {
            tokio::select! {
                Some(stream) = connection.accept() => {
                    stream.unwrap().1.send_reset(Reason::REFUSED_STREAM);
                    streams += 1;
                }
                request = caller.next() => break request,
            }
        };
        assert_eq!((streams, request.outcome, request.port), (2, Outcome::Error, port));
    }
}

#[tokio::test]
async fn a_call_beyond_a_goaway_moves_to_a_new_connection_but_one_that_was_taken_does_not() {
    for stack in [Stack::Http, Stack::Grpc] {
        let (listener, service) = listen().await;
        let mut caller = Caller::start(service, stack, once(Protocol::H2c, 1)).await;
        let (mut leaving, first_port) = accept(&listener).await;
        leaving.write_all(&EMPTY_SETTINGS).await.unwrap();
        leaving.read_exact(&mut [0; PREFACE_BYTES]).await.unwrap();
        let mut head = [0; 9];
        while head[3] != HEADERS_FRAME {
            leaving.read_exact(&mut head).await.unwrap();
            let length = u16::from_be_bytes([head[1], head[2]]);
            leaving.read_exact(&mut vec![0; length.into()]).await.unwrap();
        }
        leaving.write_all(&GOAWAY).await.unwrap();

        let (mut crashing, port) = accept_h2(&listener).await;
        let _taken = crashing.accept().await.unwrap().unwrap();
        drop(crashing);
        let request = caller.next().await;
        assert_eq!((request.outcome, request.port, request.shared), (Outcome::Reset, port, None));
        assert_eq!(request.first_attempt.map(|attempt| attempt.port), Some(first_port));
    }
}
