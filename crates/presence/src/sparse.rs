use std::ops::Deref;

/// A value that takes one word while it is blank, as it is for most devices most of the time.
#[derive(Debug, Clone, PartialEq)]
pub struct Sparse<T>(Option<Box<T>>);

pub trait Blank: Clone + PartialEq + 'static {
    fn blank() -> &'static Self;
}

impl<T: Blank> Sparse<T> {
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        let Some(value) = &mut self.0 else {
            let mut value = T::blank().clone();
            let result = change(&mut value);
            *self = value.into();
            return result;
        };
        let result = change(value);
        self.0.take_if(|value| **value == *T::blank());
        result
    }
}

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Blank> From<T> for Sparse<T> {
    fn from(value: T) -> Self {
        Self((value != *T::blank()).then(|| Box::new(value)))
    }
}

impl<T: Blank> Deref for Sparse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::blank())
    }
}
