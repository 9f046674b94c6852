//! Reaching Slack and the forge through a proxy, and trusting a private certificate authority.

use testkit::proxy::{PASSWORD, Proxy};
use testkit::slack::Member::*;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_each_stand_in!(every_client_uses_the_proxy_and_its_authority);
on_github!(a_refusing_proxy_or_an_unknown_authority_is_named);

/// From here on, Slack and the forge can be reached only through a proxy.
async fn go_behind_proxy(world: &mut World) -> Proxy {
    begin_talking(world, "", &["app"], &[]).await;
    world.planwire = None;
    until("the socket to close", async || {
        (world.slack.open_sockets() == 0).then_some(())
    })
    .await;
    world.slack.hand_out_tls_urls();
    let settings = std::fs::read_to_string(world.home("planwire.toml")).unwrap();
    std::fs::write(
        world.home("planwire.toml"),
        settings.replace("http://", "https://"),
    )
    .unwrap();
    let proxy = Proxy::start().await;
    std::fs::write(world.home("authority.pem"), &proxy.authority).unwrap();
    proxy
}

async fn launch_with(world: &mut World, variables: &[(&str, &str)]) {
    world.planwire = None;
    world.setup.variables = variables
        .iter()
        .map(|&(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    world.launch().await;
}

async fn every_client_uses_the_proxy_and_its_authority(world: &mut World) {
    let proxy = go_behind_proxy(world).await;
    launch_with(
        world,
        &[
            ("HTTPS_PROXY", &proxy.url),
            ("SSL_CERT_FILE", "authority.pem"),
        ],
    )
    .await;
    assert_has(
        &slash(world, Author, "status $").await.answered(),
        &["Nothing is waiting"],
    );
    let (pull, _) = land(
        world,
        "Behind a proxy",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert_has(&last_reply(world, &pull), &["Applied"]);
}

async fn a_refusing_proxy_or_an_unknown_authority_is_named(world: &mut World) {
    let proxy = go_behind_proxy(world).await;
    let wrong = proxy.url.replace(PASSWORD, "wrong-password");
    let trusted = ("SSL_CERT_FILE", "authority.pem");
    let cases: [(&[_], _); 3] = [
        (
            &[("HTTPS_PROXY", wrong.as_str()), trusted],
            "proxy authorization required",
        ),
        (&[("https_proxy", proxy.url.as_str())], "UnknownIssuer"),
        // Without the proxy, TLS meets a server that has none.
        (
            &[
                ("HTTPS_PROXY", proxy.url.as_str()),
                ("NO_PROXY", "127.0.0.1"),
                trusted,
            ],
            "InvalidContentType",
        ),
    ];
    for (variables, cause) in cases {
        launch_with(world, variables).await;
        let log = || {
            world
                .log()
                .rsplit_once("listening on")
                .unwrap()
                .1
                .to_owned()
        };
        let failure = async || {
            log()
                .lines()
                .find(|line| line.contains("cannot connect to Slack"))
                .map(str::to_owned)
        };
        assert_has(&until("a failed try", failure).await, &[cause]);
    }
    assert!(!world.log().contains(PASSWORD) && !world.log().contains("wrong-password"));
}
