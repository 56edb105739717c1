//! The admin listener.

use std::rc::Rc;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;

use crate::body::Body;
use crate::listen::{Client, Handler};
use crate::problem::Problem;

pub struct Admin;

impl Handler for Admin {
    async fn handle(&self, request: Request<Incoming>, _: &Rc<Client>) -> Response<Body> {
        match request.uri().path() {
            "/healthz" => crate::api::healthy(),
            _ => Problem::new(StatusCode::NOT_FOUND, "there is nothing at this path").into_response(),
        }
    }
}
