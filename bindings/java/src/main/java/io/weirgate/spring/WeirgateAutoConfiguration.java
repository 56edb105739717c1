package io.weirgate.spring;

import io.weirgate.internal.Program;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.Environment;

/** Sets up the filter and {@link RateLimit} in a servlet application. */
@AutoConfiguration
@EnableConfigurationProperties(WeirgateProperties.class)
@Import(ServletConfiguration.class)
public class WeirgateAutoConfiguration {
    /** Spring makes the only one. */
    WeirgateAutoConfiguration() {
    }

    /** Runs before any bean is made, so that every plain limiter in one is known by the application's name. */
    @Bean
    static BeanFactoryPostProcessor weirgateApplicationName(Environment environment) {
        String name = environment.getProperty("spring.application.name", "").strip();
        return beans -> Program.setName(name.isEmpty() ? null : name);
    }

    @Bean
    @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
    SmartInitializingSingleton weirgateRefusesWebFlux(WeirgateProperties properties, ListableBeanFactory beans) {
        return () -> {
            if (properties.limitsEveryRequest() || !AnnotatedBeans.find(beans).isEmpty()) {
                throw new IllegalArgumentException("Weirgate's filter and @RateLimit need Spring MVC, and would limit "
                        + "nothing under WebFlux: use io.weirgate.Limiter, or put `weirgate proxy` in front");
            }
        };
    }
}
