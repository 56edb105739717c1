package io.weirgate.spring;

import static io.weirgate.spring.App.basic;
import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Limiter;
import java.net.http.HttpResponse;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;

class SecurityTest {
    private static App app;

    static class Secured {
        @Bean
        SecurityFilterChain signedIn(HttpSecurity http) throws Exception {
            http.authorizeHttpRequests(it -> it.requestMatchers("/public").permitAll().anyRequest().authenticated());
            http.httpBasic(Customizer.withDefaults()).formLogin(Customizer.withDefaults());
            return http.csrf(csrf -> csrf.disable()).build();
        }

        @Bean
        UserDetailsService users() {
            return name -> User.withUsername(name).password("{noop}right").build();
        }
    }

    @BeforeAll
    static void start() {
        app = new App(List.of(Routes.class, Secured.class), "weirgate.policy=classpath:secured.yaml");
    }

    @BeforeEach
    void forget() {
        Limiter.forgetMemory();
    }

    @AfterAll
    static void stop() {
        app.close();
    }

    private static HttpResponse<String> signIn(String password) {
        return app.post("/login", "username=ann&password=" + password);
    }

    @Test
    void theSignedInUserIsTheKeyAndLeavesItsAddresssCountAlone() {
        assertThat(List.of("ann", "bob", "ann", "cy")).map(user -> app.remaining("/public", basic(user + ":right")))
                .containsExactly("1", "1", "0", "1");
        assertThat(app.statuses("/public", "/public", "/public")).containsExactly(200, 200, 429);
    }

    @Test
    void aSessionIsNotHeldToItsAddresssCount() {
        String cookie = App.header(signIn("right"), "Set-Cookie").split(";")[0];
        assertThat(app.statuses("/public", "/public", "/public")).containsExactly(200, 200, 429);
        assertThat(app.remaining("/private", "Cookie", cookie)).isEqualTo("1");
    }

    @Test
    void aLimitOfNothingForAnonymousCallersLetsUsersSignIn() {
        assertThat(app.statuses("/members")).containsExactly(429);
        assertThat(app.remaining("/members", basic("ann:right"))).isEqualTo("4");
    }

    @Test
    void whatSecurityTurnsAwayIsCountedByAddress() {
        assertThat(app.get("/private", "Accept", "text/html").statusCode()).isEqualTo(302);
        assertThat(app.statuses("/private", "/private")).containsExactly(401, 429);
    }

    @Test
    void pastTheLimitAWrongPasswordIsRefusedAsARightOneIs() {
        for (int turn = 0; turn < 2; turn++) {
            assertThat(app.get("/guarded", basic("ann:wrong")).statusCode()).isEqualTo(401);
        }
        for (String password : List.of("wrong", "right")) {
            var refused = app.get("/guarded", basic("ann:" + password));
            assertThat(refused.statusCode()).isEqualTo(429);
            assertThat(refused.body()).contains("guesses");
            assertThat(App.header(refused, "WWW-Authenticate")).isEmpty();
        }
    }

    @Test
    void onlyFailedSignInsCountAndARefusedOneMakesNoSession() {
        for (int turn = 0; turn < 3; turn++) {
            App.eventually(() -> App.header(signIn("right"), "X-RateLimit-Remaining").equals("1"));
        }
        for (int turn = 0; turn < 2; turn++) {
            App.eventually(() -> App.header(signIn("wrong"), "Location").endsWith("?error"));
        }
        for (int turn = 0; turn < 3; turn++) {
            var refused = signIn("right");
            assertThat(refused.statusCode()).isEqualTo(429);
            assertThat(App.header(refused, "Set-Cookie")).isEmpty();
        }
    }
}
