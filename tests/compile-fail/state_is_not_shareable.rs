use evalkit::prelude::*;

#[before_all]
fn open() -> std::rc::Rc<u32> {
    1.into()
}

fn main() {}
