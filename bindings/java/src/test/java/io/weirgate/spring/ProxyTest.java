package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.servlet.ServletContext;
import java.util.List;
import java.util.stream.Stream;
import org.apache.catalina.Globals;
import org.apache.catalina.WebResourceRoot;
import org.apache.catalina.filters.RemoteIpFilter;
import org.apache.catalina.valves.RemoteIpValve;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;

class ProxyTest {
    private static final String NATIVE = "server.forward-headers-strategy=native";
    private static final String FRAMEWORK = "server.forward-headers-strategy=framework";
    private static final String EVERYONE = "server.tomcat.remoteip.internal-proxies=.*";

    static class OwnFilter extends Routes {
        @Bean
        static RemoteIpFilter forwarding() {
            return new RemoteIpFilter();
        }
    }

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
            var tomcat = (WebResourceRoot) app.bean(ServletContext.class).getAttribute(Globals.RESOURCES_ATTR);
            assertThat(tomcat.getContext().getParent().getParent().getPipeline().getValves())
                    .hasAtLeastOneElementOfType(RemoteIpValve.class)
                    .noneMatch(valve -> valve.getClass().getName().contains("weirgate"));
        }
    }

    @Test
    void aSettingThatTrustsEveryoneStopsStartUp() {
        assertThat(App.failure(Routes.class, FRAMEWORK)).contains(FRAMEWORK, "trusts every address");
        assertThat(App.failure(Routes.class, NATIVE, EVERYONE)).contains("server.tomcat.remoteip");
    }

    @Test
    void ownTrustedProxiesStopStartUpIfTomcatRewritesTheRequestFirst() {
        assertThat(App.failure(Routes.class, NATIVE, "weirgate.trusted-proxies=1"))
                .contains("RemoteIpValve", FRAMEWORK);
    }

    @Test
    void aFilterThatReplacesTheAddressIsNotBelieved() {
        try (App app = new App(OwnFilter.class)) {
            assertThat(app.remaining("/annotated")).isEqualTo("2");
            assertThat(app.get("/annotated", "X-Forwarded-For", "203.0.113.1").statusCode()).isEqualTo(500);
        }
    }

    @Test
    void ownTrustedProxiesWin() {
        try (App app = new App(Routes.class, FRAMEWORK, "weirgate.trusted-proxies=1")) {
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
