//! Must not link: the library has options too.

ravelin::configure!(ravelin::Options::new());

fn main() {
    assert!(library::fits(1));
}
