//! An HTTP service on a free loopback port, which it prints. Each request replaces one order in a
//! cache and answers with JSON. One thread serves, which leaves a core for the load generator.

use axum::extract::State;
use axum::{Json, Router, routing::get};
use ravelin_bench_macro::Order;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const CACHED: u64 = 30_000;

struct Shop {
    next_id: u64,
    orders: Vec<Order>,
}

async fn place_order(State(shop): State<Arc<Mutex<Shop>>>) -> Json<Value> {
    let mut shop = shop.lock().expect("no handler panics");
    let order = Order::numbered(shop.next_id);
    shop.next_id += 1;
    let answer = json!({ "total": order.total(), "order": order });
    let place = order.id * 7919 % CACHED;
    shop.orders[place as usize] = order;
    Json(answer)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let shop = Shop { next_id: CACHED, orders: (0..CACHED).map(Order::numbered).collect() };
    let routes = Router::new().route("/order", get(place_order));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?.port());
    axum::serve(listener, routes.with_state(Arc::new(Mutex::new(shop)))).await
}
