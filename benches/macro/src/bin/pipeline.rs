//! A Tokio service without sockets: client tasks send JSON to store tasks and await the replies.
//! Tasks move between two worker threads, so many blocks are freed by the other thread.

use ravelin_bench_macro::Order;
use std::collections::HashMap;
use tokio::sync::{mpsc, oneshot};

const CLIENTS: u64 = 200;
const REQUESTS: u64 = 500;
const STORES: u64 = 8;
const KEPT: u64 = 40_000;

type Request = (Vec<u8>, oneshot::Sender<String>);

async fn store(mut inbox: mpsc::Receiver<Request>) {
    let mut orders = HashMap::new();
    while let Some((body, reply)) = inbox.recv().await {
        let order: Order = serde_json::from_slice(&body).expect("clients send orders");
        let receipt = format!("{} owes {}", order.customer, order.total());
        orders.insert(order.id % KEPT, order);
        reply.send(receipt).expect("the client waits");
    }
}

async fn client(number: u64, stores: Vec<mpsc::Sender<Request>>) -> u64 {
    let mut checksum = 0;
    for id in number * REQUESTS..(number + 1) * REQUESTS {
        let body = serde_json::to_vec(&Order::numbered(id)).expect("orders serialise");
        let (reply, receipt) = oneshot::channel();
        stores[(id % STORES) as usize].send((body, reply)).await.expect("the store runs");
        checksum += receipt.await.expect("the store replies").bytes().map(u64::from).sum::<u64>();
    }
    checksum
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let start_store = |_| {
        let (sender, inbox) = mpsc::channel(64);
        tokio::spawn(store(inbox));
        sender
    };
    let stores: Vec<_> = (0..STORES).map(start_store).collect();
    let clients: Vec<_> = (0..CLIENTS).map(|n| tokio::spawn(client(n, stores.clone()))).collect();
    let mut checksum = 0;
    for client in clients {
        checksum += client.await.expect("the client finishes");
    }
    println!("{checksum}");
}
