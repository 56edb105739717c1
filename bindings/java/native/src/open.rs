//! Opens an engine as `Setup.java` describes it.

use jni::Env;
use jni::errors::Result;
use jni::objects::JString;
use weirgate_host::{Engine, Kind, Place, Setup, Spelling};

use crate::classes;
use crate::convert::{optional_text, optional_texts, or_throw};

pub fn open(env: &mut Env<'_>, options: &JString<'_>, given: &classes::Setup<'_>, test_run: bool) -> Result<Engine> {
    let texts = [given.application(env)?, given.policy_text(env)?, given.defaults(env)?];
    let [application, policy_text, defaults] = texts.map(|text| optional_text(env, &text));
    let (application, policy_text, defaults) = (application?, policy_text?, defaults?);
    let (views, former_names) = (given.views(env)?, given.former_names(env)?);
    let (views, former_names) = (optional_texts(env, &views)?, optional_texts(env, &former_names)?);
    let places: Vec<_> = std::iter::zip(&views, &former_names)
        .map(|(view, former_name)| Place { view: view.as_deref(), former_name: former_name.as_deref() })
        .collect();
    let setup = Setup {
        application: application.as_deref(),
        kind: if given.middleware(env)? { Kind::Middleware } else { Kind::Limiter },
        places: &places,
        test_run,
        custom_attributes: given.custom_attributes(env)?,
        spelling: if given.from_properties(env)? { Spelling::Kebab } else { Spelling::Camel },
        policy_text: policy_text.as_deref(),
        defaults: defaults.as_deref(),
        ..Setup::default()
    };
    let engine = Engine::new(&options.try_to_string(env)?, &setup);
    or_throw(env, engine)
}
