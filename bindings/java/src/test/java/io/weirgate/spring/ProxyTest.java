package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ProxyTest {
    private static final String NATIVE = "server.forward-headers-strategy=native";
    private static final String FRAMEWORK = "server.forward-headers-strategy=framework";
    private static final String EVERYONE = "server.tomcat.remoteip.internal-proxies=.*";

    /** What remains of a limit of 3 after a request with each X-Forwarded-For. */
    private static List<String> remaining(App app, String target, String... forwarded) {
        return Stream.of(forwarded).map(hops -> app.remaining(target, "X-Forwarded-For", hops)).toList();
    }

    @Test
    void forwardingHeadersAreIgnoredByDefault() {
        try (App app = new App(Routes.class, "weirgate.limit=3/hour")) {
            assertThat(remaining(app, "/a", "203.0.113.1", "203.0.113.2")).containsExactly("2", "1");
        }
    }

    @Test
    void tomcatsSettingIsHonoured() {
        try (App app = new App(Routes.class, NATIVE)) {
            assertThat(remaining(app, "/annotated", "203.0.113.1", "203.0.113.2", "198.51.100.1, 203.0.113.1"))
                    .containsExactly("2", "2", "1");
        }
    }

    @Test
    void aSettingThatTrustsEveryoneStopsStartUp() {
        assertThat(App.failure(Routes.class, FRAMEWORK)).contains(FRAMEWORK, "trusts every address");
        assertThat(App.failure(Routes.class, NATIVE, EVERYONE)).contains("server.tomcat.remoteip");
    }

    @ParameterizedTest
    @ValueSource(strings = {FRAMEWORK, NATIVE})
    void ownTrustedProxiesWin(String strategy) {
        try (App app = new App(Routes.class, strategy, EVERYONE, "weirgate.trusted-proxies=1")) {
            String[] hops = {"192.0.2.1, 10.0.0.1", "192.0.2.2, 10.0.0.1", "192.0.2.1, 10.0.0.2"};
            assertThat(remaining(app, "/annotated", hops)).containsExactly("2", "1", "2");
        }
    }

    @Test
    void aPolicysProxiesServeAnnotationsTooAndAPrefixEscapesNoRule() {
        try (App app = new App(Routes.class, FRAMEWORK, "weirgate.policy=classpath:behind-proxy.yaml ")) {
            assertThat(remaining(app, "/annotated", "203.0.113.1", "203.0.113.2", "192.0.2.1, 203.0.113.1"))
                    .containsExactly("2", "2", "1");
            assertThat(app.remaining("/a", "X-Forwarded-Prefix", "/elsewhere")).isEqualTo("4");
        }
    }
}
